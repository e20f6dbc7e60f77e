"""Products of many sparse vectors with each other. Each vector's columns must be in order.

A block of `BLOCK` vectors is made dense, one band of columns at a time so that it stays in the
processor's cache, and each value of another vector is multiplied with the whole block at once.
It is quickest when columns go from common to rare.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial

import numpy as np

from samehand.models.compiled import Floats, Indices, aligned_zeros, kernel, prefetch, step
from samehand.models.parallel import each, in_parts
from samehand.models.scorers.lanes import load, multiply_add, store
from samehand.models.scorers.vectors import COLUMN, WIDEST, Arrays, Vectors

BLOCK = 64  # vectors: enough to hide the latency of adding, and few enough for AVX2's registers
# Columns of a band: a block's fit the first-level cache, and the second. The narrow ones repay
# their overhead where a tenth of the vectors have a column, which is about this share of columns.
_NARROW, _WIDE, _COMMON_SHARE = 128, 1024, 1 / 8
_VALUES_AT_ONCE = 3_000_000  # are copied end to end, which bounds memory
_AHEAD = 4  # rows are fetched from memory this long before they are used

Parts = Sequence[Vectors]
_Reader = tuple[Arrays, Indices]  # rows, and the place of each one's next value


def in_order(vectors: Vectors) -> Vectors:
    """Returns the vectors `compact`, with each one's columns in order."""
    bits, shift = vectors.compact().columns, WIDEST.bit_length() - 1
    turned = bits << 32 - shift | bits >> shift  # the column becomes the top bits
    for row in range(len(vectors)):
        turned[vectors.bounds[row] : vectors.bounds[row + 1]].sort()
    np.bitwise_or(turned >> 32 - shift, turned << shift, out=bits)
    return Vectors(bits.view(np.float32), bits, vectors.bounds)


def products(left: Parts, right: Parts, width: int) -> Floats:
    """Returns the product of each of the left parts' rows with each of the right parts'."""
    if _cost(left, right) <= _cost(right, left):
        return _products(left, right, width, lower=False)
    return _products(right, left, width, lower=False).T


def lower_triangle(parts: Parts, width: int) -> Floats:
    """Returns the rows' products with each other. The upper triangle is meaningless."""
    return _products(parts, parts, width, lower=True)


def weighted_sums(parts: Parts, amounts: Floats, width: int) -> Floats:
    """Returns a sum of the parts' rows, as a column, for each column of `amounts`."""
    classes = amounts.shape[1]
    amounts = np.pad(np.ascontiguousarray(amounts), [(0, 0), (0, -classes % BLOCK)])
    sums = aligned_zeros((width, amounts.shape[1]), np.float32)
    # A fresh page that is read before it is written faults twice.
    each(lambda half: half.fill(0), np.array_split(sums, 2))

    def add(first: int, rows: Vectors, start: int) -> None:
        with _reading(rows, width) as reader:
            _add_sums(reader, amounts[first:], start, _bands(width), _table(), sums)

    for first, run in _runs(parts):
        each(partial(add, first, Vectors.joined(run)), range(0, classes, BLOCK))
    return sums[:, :classes]


def _cost(sparse: Parts, dense: Parts) -> int:
    return sum(len(part.values) for part in sparse) * -(-sum(map(len, dense)) // BLOCK)


def _products(sparse: Parts, dense: Parts, width: int, lower: bool) -> Floats:
    found = np.zeros((sum(map(len, sparse)), sum(map(len, dense))), np.float32)
    if not found.size:
        return found
    blocks = _blocks(dense)

    def fill(first: int, rows: Vectors, start: int) -> None:
        skipped = max(start - first, 0) if lower else 0
        rows, block = rows.rows(skipped, len(rows)), Vectors.joined(blocks[start // BLOCK])
        out = aligned_zeros((len(rows), BLOCK), np.float32)
        with _reading(rows, width) as reader, _reading(block, width) as block_reader:
            _multiply(reader, block_reader, _bands(width), _table(), out)
        found[first + skipped :][: len(rows), start : start + BLOCK] = out[:, : len(block)]

    def fill_run(first: int, run: Parts) -> None:
        rows = Vectors.joined(run)
        end = first + len(rows) if lower else found.shape[1]
        each(partial(fill, first, rows), range(0, end, BLOCK))

    # A triangle's last rows take longest, so they go first.
    each(fill_run, *zip(*reversed([*_runs(sparse)]), strict=True))
    return found


def _blocks(parts: Parts) -> list[list[Vectors]]:
    """Cuts the parts into blocks of `BLOCK` rows."""
    blocks: list[list[Vectors]] = []
    room = 0
    for part in parts:
        while len(part) > room:
            if room:
                blocks[-1].append(part.rows(0, room))
            part, room = part.rows(room, len(part)), BLOCK
            blocks.append([])
        if len(part):
            blocks[-1].append(part)
            room -= len(part)
    return blocks


def _runs(parts: Parts) -> Iterator[tuple[int, Parts]]:
    """Yields runs of the parts, each with the number of its first row."""
    first = 0
    for some in in_parts(parts, lambda part: len(part.values), _VALUES_AT_ONCE):
        yield first, some
        first += sum(map(len, some))


@cache
def _bands(width: int) -> Indices:
    common = int(width * _COMMON_SHARE) // _NARROW * _NARROW
    return np.array([*range(0, common, _NARROW), *range(common, width, _WIDE), width])


@contextmanager
def _reading(rows: Vectors, width: int) -> Iterator[_Reader]:
    """Yields a reader, and checks afterwards that it passed over no column under `width`."""
    yield rows.arrays, (places := rows.bounds.copy())
    if (rows.columns[places[:-1][places[:-1] < rows.bounds[1:]]] & COLUMN < width).any():
        raise ValueError("a vector's columns are not in order")


def _table() -> Floats:
    return aligned_zeros((_WIDE * BLOCK,), np.float32)


@step
def _unread(reader: _Reader, row: int) -> tuple[np.uintp, np.uintp]:
    """The start and end of the row's values that are still to be read."""
    (_, columns, bounds), places = reader
    for offset in range(0, 48, 16):
        prefetch(columns, places[min(row + _AHEAD, len(places) - 1)] + offset)
    return np.uintp(places[row]), np.uintp(bounds[row + 1])


@step
def _is_within(entry: np.uint32, first: int, last: int) -> bool:
    """One comparison, in which a column that is out of order is outside too."""
    return bool(np.uintp((entry & COLUMN) - first) < np.uintp(last - first))


@kernel
def _multiply(sparse: _Reader, block: _Reader, bands: Indices, table: Floats, out: Floats) -> None:
    for band in range(len(bands) - 1):
        first, last = bands[band], bands[band + 1]
        for cell in range((last - first) * BLOCK):
            table[cell] = 0
        (values, columns, _), places = block
        for row in range(len(places) - 1):
            at, end = _unread(block, row)
            while at < end and _is_within(columns[at], first, last):
                table[np.uintp(((columns[at] & COLUMN) - first) * BLOCK + row)] = values[at]
                at += np.uintp(1)
            places[row] = at
        (values, columns, _), places = sparse
        for row in range(len(places) - 1):
            (at, end), total = _unread(sparse, row), load(out, row * BLOCK, BLOCK)
            while at < end and _is_within(columns[at], first, last):
                cell = ((columns[at] & COLUMN) - first) * BLOCK
                total = multiply_add(values[at], load(table, cell, BLOCK), total)
                at += np.uintp(1)
            store(out, row * BLOCK, total)
            places[row] = at


@kernel
def _add_sums(
    sparse: _Reader, amounts: Floats, start: int, bands: Indices, table: Floats, sums: Floats
) -> None:
    """Adds to the `BLOCK` columns of `sums` from `start` on."""
    ((values, columns, _), places), classes = sparse, sums.shape[1]
    for band in range(len(bands) - 1):
        first, last = bands[band], bands[band + 1]
        for column in range(first, last):
            store(table, (column - first) * BLOCK, load(sums, column * classes + start, BLOCK))
        for row in range(len(places) - 1):
            (at, end), amount = _unread(sparse, row), load(amounts, row * classes + start, BLOCK)
            while at < end and _is_within(columns[at], first, last):
                cell = ((columns[at] & COLUMN) - first) * BLOCK
                store(table, cell, multiply_add(values[at], amount, load(table, cell, BLOCK)))
                at += np.uintp(1)
            places[row] = at
        for column in range(first, last):
            store(sums, column * classes + start, load(table, (column - first) * BLOCK, BLOCK))
