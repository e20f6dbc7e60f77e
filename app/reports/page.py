"""Sections as one HTML file, which needs no other file and runs no script."""

import base64
import io
from collections.abc import Iterable
from importlib.resources import files

import jinja2

from samehand.models.methods.extra import MissingExtraError, optional
from samehand.reports.sections import Plot, Section

_DASHES, _COLOURS = ("-", "--", ":"), 10


def html(title: str, sections: Iterable[Section]) -> tuple[str, str]:
    """Render the sections as a page. Also return why it has no plots, if it has none."""
    sections, missing = list(sections), ""
    try:
        images = [section.plot and _image(section.plot) for section in sections]
    except MissingExtraError as error:
        images, missing = [None] * len(sections), f"The report has no plots: {error}."
    source = (files("samehand.reports") / "page.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True)
    parts = zip(sections, images, strict=True)
    return template.render(title=title, parts=parts, missing=missing), missing


def _image(plot: Plot) -> str:
    figure = optional("matplotlib.figure").Figure((8, 4), layout="constrained")
    axes = figure.subplots()
    for at, (label, points) in enumerate(plot.lines.items()):
        style = _DASHES[at // _COLOURS % len(_DASHES)]
        width = 2.8 if label == "samehand" else 1.4
        axes.plot(*zip(*points, strict=True), style, marker=".", linewidth=width, label=label)
    axes.set(xlabel=plot.across, ylabel=plot.up, xscale="log" if plot.logarithmic else "linear")
    axes.set_ylim(bottom=0)
    ticker = optional("matplotlib.ticker")
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    if plot.logarithmic:
        axes.xaxis.set_major_formatter(lambda share, _: f"{share * 100:g}%")
    else:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    if len(plot.lines) > 1:
        figure.legend(loc="outside right upper", frameon=False, fontsize="small")
    drawn = io.BytesIO()
    with optional("matplotlib").rc_context({"svg.hashsalt": "samehand"}):
        figure.savefig(drawn, format="svg", metadata={"Date": None})
    return base64.b64encode(drawn.getvalue()).decode()
