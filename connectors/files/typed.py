"""Containers whose cells have types: Parquet, workbooks, data frames and Python's own objects."""

import csv
import io
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date, time
from functools import partial
from itertools import islice
from typing import Any, BinaryIO, cast

import msgspec

from samehand.connectors.files.opening import InputFile, check_expansion
from samehand.connectors.formats.common import Unreadable
from samehand.connectors.formats.rows import Rows, map_cells
from samehand.models.errors import UserError

PARQUET_MAGIC = b"PAR1"
BATCH_ROWS = 1000


Batch = tuple[list[str], Rows]  # the columns' names, and some rows


def parquet_batches(source: InputFile) -> Iterator[Batch]:
    """Yield the rows of a Parquet file."""
    from pyarrow.parquet import ParquetFile

    with _refusing_damage(source, "Parquet file"):
        file = ParquetFile(source.seekable_stream())
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_expansion(sum(group.total_byte_size for group in groups), source)
        for batch in file.iter_batches(BATCH_ROWS):
            batch.validate(full=True)
            yield from frame_batches(batch)


def parquet_rows(source: InputFile) -> Iterator[dict[str, Any]]:
    """Yield the rows of a Parquet file, one by one."""
    for names, rows in parquet_batches(source):
        for cells in zip(*map(rows.column, names), strict=True):
            yield dict(zip(names, cells, strict=True))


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


def is_row(data: Any) -> bool:
    """Say whether an object is a row of a pandas frame: a series whose labels are names."""
    return getattr(getattr(data, "index", None), "inferred_type", "") == "string" and data.ndim == 1


def frame_batches(frame: Any) -> Iterator[Batch]:
    """Yield the rows of a pandas, Polars or Arrow table. Only the columns used are converted."""
    if hasattr(type(frame), "collect_schema"):
        frame = frame.lazy().collect().to_arrow()
    if hasattr(type(frame), "itertuples"):
        if any(name and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        columns = {str(name): _from_pandas(series) for name, series in frame.items()}
    else:
        columns = dict(zip(frame.column_names, frame.columns, strict=True))
    for start in range(0, len(frame), BATCH_ROWS):
        size = min(BATCH_ROWS, len(frame) - start)
        yield [*columns], Rows(size, partial(_cells, columns, slice(start, start + size)))


def _from_pandas(series: Any) -> Any:
    import pyarrow as pa

    if series.dtype != object:  # Arrow would refuse mixed objects, or give all dicts the same keys
        with suppress(pa.ArrowException):
            return pa.array(series)
    return series.to_numpy(object)


def _cells(columns: Mapping[str, Any], rows: slice, name: str) -> list[Any]:
    """Part of a column as JSON would hold it, except that no value is "", as in CSV."""
    import pyarrow as pa

    column = columns[name][rows]
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        cells = column.tolist()
    elif pa.types.is_timestamp(column.type):  # in UTC; and Python's times have no nanoseconds
        cells = column.cast(pa.timestamp("us"), safe=False).cast(pa.string()).to_pylist()
    else:
        cells = column.to_pylist()
    if set(map(type, cells)) <= {str, int, bool}:
        return cast(list[Any], cells)
    return [_cell(cell) for cell in map_cells(as_json, cells)]


def as_cell(value: Any) -> Any:
    """Return a Python object as JSON would hold it, except that no value is ""."""
    return _cell(as_json(value))


def _cell(value: Any) -> Any:
    if type(value) is bytes:
        return value.decode(errors="surrogateescape")
    return "" if value is None or value != value else value


def as_json(value: Any) -> Any:
    """Return a copy of a Python object as JSON would hold it."""
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    try:
        return msgspec.to_builtins(value, str_keys=True, enc_hook=_builtin, builtin_types=[bytes])
    except TypeError as error:
        raise Unreadable("malformed record", str(error)) from None


def _builtin(value: Any) -> Any:
    if isinstance(value, Mapping) or is_row(value):
        return dict(value.items())
    if hasattr(value, "tolist"):  # NumPy
        return str(value) if value.dtype.kind == "M" else value.tolist()
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas, which may not be installed
        return None
    return value.isoformat() if isinstance(value, date | time) else str(value)
