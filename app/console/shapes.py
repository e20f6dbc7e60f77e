"""The old name of `responses`."""

from samehand.console.responses import SinkState

__all__ = ["SinkState"]
