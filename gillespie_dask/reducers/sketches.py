"""`Sketch`: what is kept of each cell's values, in bounded room, whatever their number.

It has their exact sums, and bins that each know their count and their least and greatest value.
A bin holds the values that agree as floats once some low bits are dropped, and a cell drops the
fewest bits that leave it no more than `limit` bins. So a sketch depends only on the values, and not
on the order or the parts in which they came. With few distinct values, each has its own bin.
"""

import itertools
import json
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.reducers.quantiles import interpolated, ranks_around
from gillespie_dask.reducers.sums import Exact, exact_sums, mean_and_std, run_starts
from gillespie_dask.typedefs import Floats, Ints

_BITS = 64
_NO_PATHS: dict[str, Any] = {"paths": 0, "sum": "0", "squares": "0", "counts": [], "least": []}


class Bins(NamedTuple):
    """The bins of all cells, in order of cell and then of value."""

    cells: Ints
    least: NDArray[Any]
    most: NDArray[Any]
    counts: Ints


class Sketch(NamedTuple):
    """The exact sums and the bins of the values of some cells."""

    paths: Ints  # how many each cell has seen, including those that have no value there
    sums: Exact
    squares: Exact
    bins: Bins

    @classmethod
    def of(cls, paths: Ints, cells: Ints, values: NDArray[Any], counts: Ints) -> "Sketch":
        """Return a sketch with one bin for each of these values, however many there are."""
        sums = exact_sums(len(paths), cells, values, counts)
        return cls(paths, *sums, Bins(cells, values, values, counts))

    @classmethod
    def empty(cls, cells: int, dtype: np.dtype[Any]) -> "Sketch":
        """Return the sketch of so many cells that have seen no path."""
        none = np.zeros(0, np.int64)
        return cls.of(np.zeros(cells, np.int64), none, none.astype(dtype), none)

    @property
    def edges(self) -> Ints:
        """The place at which each cell's bins start, and last the number of bins."""
        return self.bins.cells.searchsorted(np.arange(len(self.paths) + 1))

    @property
    def known(self) -> Ints:
        """The number of values in each cell."""
        return np.diff(np.append(0, self.bins.counts.cumsum())[self.edges])

    def figures(self, levels: Floats) -> dict[str, NDArray[Any]]:
        """Return the statistics of each cell, by name.

        No quantile is further from the true one than its `quantile_error`.
        """
        known = self.known
        low = self._bounds_at(np.zeros((len(known), 1), np.int64))[0][:, 0]
        high = self._bounds_at(np.maximum(known - 1, 0)[:, None])[1][:, 0]
        mean, std = mean_and_std(known, self.sums, self.squares)
        least, most = self._bounds_at(ranks_around(known, levels))
        with np.errstate(invalid="ignore", over="ignore"):
            infinite = np.isinf(low) | np.isinf(high)
            mean = np.where(infinite, low + high, mean)
            std = np.where(infinite, np.nan, std)
            half = np.where(least < most, (most - least) / 2, 0.0)
            error = np.where(half > 0, half + 4 * np.spacing(abs(least) + half), 0.0)
        picked = least + half if half.any() else least
        return {
            "replicates": known,
            "mean": mean,
            "std": std,
            "sem": std / np.sqrt(np.maximum(known, 1)),
            "min": low,
            "max": high,
            "quantiles": interpolated(known, levels, picked),
            "quantile_error": np.maximum(*np.split(error, 2, axis=1)),
        }

    def histogram(self, edges: NDArray[Any], closed: bool) -> tuple[Ints, Ints]:
        """Return each cell's frequencies between the edges, and a bound on the error of each.

        The last edge belongs to the last interval if it is `closed`.
        """
        below, error = np.zeros((2, len(self.paths), len(edges)), np.int64)
        for cell, (start, stop) in enumerate(itertools.pairwise(self.edges)):
            least, most, counts = (column[start:stop] for column in self.bins[1:])
            bins_below = most.searchsorted(edges)
            bins_begun = least.searchsorted(edges)
            if closed:
                bins_below[-1] = most.searchsorted(edges[-1], "right")
                bins_begun[-1] = least.searchsorted(edges[-1], "right")
            below[cell] = np.r_[0, counts.cumsum()][bins_below]
            # Of a bin that an edge splits, the two ends are known, and the rest is shared out.
            splitting = np.flatnonzero(bins_begun > bins_below)
            split_bins = bins_below[splitting]
            inner = counts[split_bins] - 2
            share = np.rint(
                (edges[splitting] - least[split_bins])
                / (most[split_bins] - least[split_bins])
                * inner
            )
            below[cell, splitting] += 1 + share.astype(np.int64)
            error[cell, splitting] = np.maximum(share, inner - share)
        return np.diff(below), error[:, :-1] + error[:, 1:]

    def admits(self, cells: Ints, values: NDArray[Any]) -> NDArray[np.bool_]:
        """Return, for each value, whether it could be one of those that its cell has seen.

        A missing value is NaN, or a negative count.

        Floats may differ in their last bits between maths libraries.
        """
        bins = self.bins
        is_float = values.dtype.kind == "f"
        is_missing = np.isnan(values) if is_float else values < 0
        values = np.where(is_missing, 0, values)
        slack = np.where(np.isfinite(values) & is_float, 1e-9 * abs(values) + 1e-12, 0)
        places = _order(bins.cells, bins.least).searchsorted(_order(cells, values + slack), "right")
        # The place before the first bin gets a bin of no cell.
        is_of_cell = np.r_[-1, bins.cells][places] == cells
        is_in_a_bin = is_of_cell & (values - slack <= np.r_[0, bins.most][places])
        return np.where(is_missing, (self.known < self.paths)[cells], is_in_a_bin)

    def texts(self) -> NDArray[np.object_]:
        """Return each cell as JSON. `most` is left out where it equals `least`."""
        texts = np.empty(len(self.paths), object)
        edges = self.edges.tolist()
        for cell, paths in enumerate(self.paths.tolist()):
            of_cell = slice(edges[cell], edges[cell + 1])
            least, most, counts = (column[of_cell].tolist() for column in self.bins[1:])
            sums = {"sum": str(self.sums[cell]), "squares": str(self.squares[cell])}
            fields = {"paths": paths, **sums, "counts": counts, "least": least}
            if most != least:
                fields["most"] = most
            texts[cell] = json.dumps(fields, separators=(",", ":"))
        return texts

    @classmethod
    def from_texts(cls, texts: Iterable[Any], dtype: np.dtype[Any] | None = None) -> "Sketch":
        """Read what `texts` wrote. Anything else, such as a mask's NaN, is a cell with no paths."""
        rows = []
        columns = []
        for text in texts:
            cell = json.loads(text) if isinstance(text, str) else _NO_PATHS
            rows.append((cell["paths"], _number(cell["sum"]), _number(cell["squares"])))
            lists = cell["least"], cell.get("most", cell["least"]), cell["counts"]
            columns.append([np.array(numbers, None if numbers else np.int64) for numbers in lists])
        paths, sums, squares = np.array(rows, object).T
        least, most, counts = map(np.concatenate, zip(*columns, strict=True))
        cells = np.repeat(np.arange(len(rows)), [len(cell_columns[0]) for cell_columns in columns])
        bins = Bins(cells, np.asarray(least, dtype), np.asarray(most, dtype), counts)
        return cls(paths.astype(np.int64), sums, squares, bins)

    def _bounds_at(self, ranks: Ints) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the two bounds of the value at each (cell, rank), or NaN in an empty cell."""
        known = self.known
        _, least, most, counts = self.bins
        if not len(counts):
            return np.full(ranks.shape, np.nan), np.full(ranks.shape, np.nan)
        ends = counts.cumsum()
        places = (known.cumsum() - known)[:, None] + ranks
        bins = ends.searchsorted(places, side="right").clip(max=len(ends) - 1)
        low = np.where(places == ends[bins] - 1, most[bins], least[bins])
        high = np.where(places == ends[bins] - counts[bins], least[bins], most[bins])
        if known.all():
            return low, high
        return np.where(known[:, None], low, np.nan), np.where(known[:, None], high, np.nan)


def merge_sketches(parts: Sequence[Sketch], limit: int) -> Sketch:
    """Return the sketch of the values of all the parts, which have the same cells."""
    paths = np.sum([part.paths for part in parts], axis=0)
    sums = np.sum([part.sums for part in parts], axis=0)
    squares = np.sum([part.squares for part in parts], axis=0)
    filled = [part.bins for part in parts if len(part.bins.cells)] or [parts[0].bins]
    bins = _concatenated(filled)
    if len(filled) > 1:
        # A stable sort of one key merges the parts' sorted runs, far faster than `lexsort`.
        order = _order(bins.cells, bins.least).argsort(kind="stable")
        bins = Bins(*(column[order] for column in bins))
    return Sketch(paths, sums, squares, _coarsened(bins, len(paths), limit))


def join_sketches(parts: Sequence[Sketch]) -> Sketch:
    """Return one sketch that has the cells of each part after those of the part before."""
    paths, sums, squares = map(np.concatenate, zip(*(part[:3] for part in parts), strict=True))
    offsets = np.cumsum([0, *(len(part.paths) for part in parts)])
    moved = [
        part.bins._replace(cells=part.bins.cells + offset)
        for part, offset in zip(parts, offsets, strict=False)
    ]
    return Sketch(paths, sums, squares, _concatenated(moved))


def _order(cells: Ints, values: NDArray[Any]) -> NDArray[np.complex128]:
    """Return one key that sorts by cell, and then by value."""
    key = np.empty(cells.shape, np.complex128)
    key.real = cells
    key.imag = values
    return key


def _concatenated(parts: Sequence[Bins]) -> Bins:
    return Bins(*map(np.concatenate, zip(*parts, strict=True)))


def _coarsened(bins: Bins, size: int, limit: int) -> Bins:
    """Join neighbouring bins until none of the `size` cells has more than `limit`."""
    cells = bins.cells
    keys = _bits(bins.least)
    dropped_bits = np.zeros(size, np.int64)
    # A bin that a part has already widened shows that fewer dropped bits were not enough.
    wide = np.flatnonzero(bins.least != bins.most)
    np.maximum.at(dropped_bits, cells[wide], _bit_length(keys[wide] ^ _bits(bins.most[wide])))
    starts = run_starts(cells, keys)
    crowded = np.bincount(cells[starts], minlength=size) > limit
    if crowded.any():
        later = starts[1:][crowded[cells[starts[1:]]]]
        later = later[cells[later] == cells[later - 1]]
        # Two neighbours share a bin once the highest bit in which they differ is dropped.
        codes = (crowded.cumsum() - 1)[cells[later]] * (_BITS + 1)
        codes += _bit_length(keys[later] ^ keys[later - 1])
        gaps = np.bincount(codes, minlength=crowded.sum() * (_BITS + 1)).reshape(-1, _BITS + 1)
        bins_left = 1 + gaps.sum(1, keepdims=True) - gaps.cumsum(1)
        dropped_bits[crowded] = np.maximum(dropped_bits[crowded], (bins_left <= limit).argmax(1))
    if dropped_bits.any():
        starts = run_starts(cells, keys >> dropped_bits.astype(np.uint64)[cells])
    if len(starts) == len(cells):
        return bins
    return Bins(
        cells[starts],
        np.minimum.reduceat(bins.least, starts),
        np.maximum.reduceat(bins.most, starts),
        np.add.reduceat(bins.counts, starts),
    )


def _bits(values: NDArray[Any]) -> NDArray[np.uint64]:
    return np.asarray(values, np.float64).view(np.uint64)


def _bit_length(words: NDArray[np.uint64]) -> Ints:
    # Clearing the bit after each set one keeps the conversion from rounding up to a power of two.
    return np.frexp((words & ~(words >> np.uint64(1))).astype(np.float64))[1].astype(np.int64)


def _number(text: str) -> int | Fraction:
    return Fraction(text) if "/" in text else int(text)
