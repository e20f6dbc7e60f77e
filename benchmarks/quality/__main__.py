"""python -m benchmarks.quality --help"""

import click

from benchmarks.quality import cases, decay, lifetime, rates, sequential, tails, traps, watchlists

commands = [cases.recall, cases.history, cases.background, cases.flattened]
commands += [cases.prefilter, rates.rates, tails.tails, tails.lengths, traps.traps]
commands += [decay.decay, decay.drift, lifetime.lifetime, sequential.sequential]
commands += [watchlists.watchlists]
click.Group(commands=commands, help="Measures the detector through the pipeline of `scan`.")()
