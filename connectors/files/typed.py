"""Containers whose cells have types: Parquet, workbooks, data frames and Python's own objects."""

import csv
import io
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, time
from itertools import islice
from typing import Any, BinaryIO, cast

import msgspec

from samehand.connectors.files.opening import InputFile, check_expansion
from samehand.connectors.formats.common import Unreadable
from samehand.models.errors import UserError

PARQUET_MAGIC = b"PAR1"
BATCH_ROWS = 1000


def parquet_rows(source: InputFile) -> Iterator[dict[str, Any]]:
    """Yield the rows of a Parquet file."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    with _refusing_damage(source, "Parquet file"):
        file = ParquetFile(source.seekable_stream())
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_expansion(sum(group.total_byte_size for group in groups), source)
        schema = pa.schema(  # Python's times have no nanoseconds
            c.with_type(pa.timestamp("us", c.type.tz)) if pa.types.is_timestamp(c.type) else c
            for c in file.schema_arrow
        )
        for batch in file.iter_batches(BATCH_ROWS):
            yield from batch.cast(schema, safe=False).to_pylist()


def is_workbook(archive: zipfile.ZipFile) -> bool:
    """Say whether a zip file is an Excel workbook."""
    return "xl/workbook.xml" in archive.namelist()


def sheets(archive: zipfile.ZipFile, source: InputFile) -> Iterator[tuple[str, Iterator[bytes]]]:
    """Yield each visible sheet's name and its rows as CSV, so that it is read as any table is."""
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    def rows(sheet: Any) -> Iterator[list[Any]]:
        sheet.reset_dimensions()  # some programs state them wrongly
        with _refusing_damage(source, "workbook"):
            for row in sheet.values:
                yield [unescape(cell) if type(cell) is str else cell for cell in row]

    check_expansion(sum(info.file_size for info in archive.infolist()), source)
    with _refusing_damage(source, "workbook"):
        book = load_workbook(cast(BinaryIO, archive.fp), read_only=True, data_only=True)
    return ((s.title, as_csv(rows(s))) for s in book.worksheets if s.sheet_state == "visible")


def as_csv(rows: Iterator[Iterable[Any]]) -> Iterator[bytes]:
    """Yield the rows as blocks of CSV."""
    while batch := list(islice(rows, BATCH_ROWS)):
        csv.writer(text := io.StringIO()).writerows(batch)
        yield text.getvalue().encode(errors="surrogatepass")


@contextmanager
def _refusing_damage(source: InputFile, kind: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # the libraries let out whatever their parsers raise
        raise UserError(f"{source.name} is a damaged {kind}: {str(error)[:200]!a}.") from error


def is_frame(data: Any) -> bool:
    """Say whether an object is a pandas, Polars or Arrow table."""
    return any(hasattr(type(data), name) for name in ("itertuples", "collect_schema", "to_batches"))


def frame_rows(data: Any) -> Iterable[dict[str, Any]] | None:
    """Return the rows of a pandas, Polars or Arrow table, or None for anything else."""
    if hasattr(type(data), "collect"):
        data = data.collect()
    if hasattr(data, "iter_rows"):
        return cast(Iterable[dict[str, Any]], data.iter_rows(named=True))
    if hasattr(data, "to_batches"):
        return (row for batch in data.to_batches(BATCH_ROWS) for row in batch.to_pylist())
    if not hasattr(data, "itertuples"):
        return None
    if any(name and name not in data.columns for name in data.index.names):
        data = data.reset_index(allow_duplicates=True)
    names = list(data.columns)
    return (dict(zip(names, row, strict=True)) for row in data.itertuples(False, None))


def as_json(value: Any) -> Any:
    """Return a copy of a Python object as JSON would hold it."""
    value = value._asdict() if hasattr(value, "_asdict") else value
    try:
        return msgspec.to_builtins(value, str_keys=True, enc_hook=_builtin, builtin_types=[bytes])
    except TypeError as error:
        raise Unreadable("malformed record", str(error)) from None


def as_row(row: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of a typed row in which a cell with no value is empty, as in CSV."""
    return {
        name: "" if cell is None or cell != cell else cell.decode() if type(cell) is bytes else cell
        for name, cell in as_json(row).items()
    }


def _builtin(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy
        return str(value) if value.dtype.kind == "M" else value.tolist()
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas, which may not be installed
        return None
    return value.isoformat() if isinstance(value, date | time) else str(value)
