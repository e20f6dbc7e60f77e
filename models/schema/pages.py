"""How a log is handed to those who follow it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Page(Generic[Item]):
    """A stretch of a log. The first page comes at once, even if it is empty."""

    items: Sequence[Item]
    position: int  # where to resume once these items are dealt with
    caught_up: bool  # all that the log held when following began has now been given
    positions: Sequence[int] = ()  # on Kafka, where to resume after each item
