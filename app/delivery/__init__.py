"""Delivers alerts, and all that follows from them, to the sinks."""

from samehand.delivery.running import delivering
from samehand.delivery.status import read_up_to, sink_states, sinks_holding

__all__ = ["delivering", "read_up_to", "sink_states", "sinks_holding"]
