"""The old home of `samehand.streams.sqlite`."""

from pathlib import Path

from samehand.streams import sqlite
from samehand.streams.sqlite import Tables, transaction

__all__ = ["Database", "Tables", "transaction"]


class Database(sqlite.Database):
    def __init__(self, path: Path, schema: str) -> None:
        super().__init__(path, sqlite.Schema([schema], "waiting messages are not delivered"))
