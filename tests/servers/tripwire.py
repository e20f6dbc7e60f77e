"""`samehand`, with a score stage that fails once the file named by $TRIPWIRE exists.

It fails after taking a batch in, so the state is left changed and the batch's alerts unsent.
"""

import os
from pathlib import Path

from samehand.cli import main
from samehand.streams.runner import Runner

_score = Runner.score


def _score_then_fail(self, ingested):
    scored = _score(self, ingested)
    if Path(os.environ["TRIPWIRE"]).exists():
        raise RuntimeError("tripped")
    return scored


if __name__ == "__main__":
    Runner.score = _score_then_fail
    main()
