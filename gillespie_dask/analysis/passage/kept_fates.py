"""The life tables of a summary, from the counts of fates that its tasks kept.

A path's fate is what has become of it by an output time: it has reached zero or absorption, been
stopped, or been truncated.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import xarray as xr

from gillespie_dask.analysis.lookup.names import DIMS
from gillespie_dask.analysis.lookup.outcomes import Outcomes
from gillespie_dask.analysis.lookup.quantities import Quantity
from gillespie_dask.analysis.lookup.selection import make_room, values_of
from gillespie_dask.analysis.lookup.sketched import count_missing, unanswerable
from gillespie_dask.analysis.lookup.validation import LOST_COUNT, lost_chunk
from gillespie_dask.analysis.passage.forms import Threshold
from gillespie_dask.analysis.passage.life_tables import FIGURES, HALF_AN_INTERVAL, LifeTable
from gillespie_dask.errors import InputError
from gillespie_dask.problem.results.outputs import ABSORBED, STOPPED
from gillespie_dask.runs.ensemble.fates import ABSORPTIONS, ENDS, FATE, ZEROS
from gillespie_dask.runs.ensemble.variables import checksums
from gillespie_dask.typedefs import REPLICATE, Floats, Ints


class KeptFates(Outcomes):
    """The outcomes of a summary's paths, which are known only as counts at the output times.

    Each life table is returned with an array that has its dims and coordinates.
    """

    @cached_property
    def any_stopped(self) -> bool:
        """True if `stop_when` ended any path."""
        return ENDS in self.dataset and bool((self._fate("stopped") > 0).any())

    def attributes_hold(self, checksum: str, *, stopped_only: bool = False) -> bool:
        """Return True if the attributes that a checksum covers are right at every sweep point."""
        expected = checksums(self.dataset.attrs).get(checksum)
        if expected is None or checksum not in self.dataset:
            return False
        concerned = self._fate("stopped" if stopped_only else "paths") > 0
        return not (concerned & (self.dataset[checksum] != expected)).any()

    def with_absorption_at_stops(self) -> "KeptFates | None":
        """Return the fates that count absorption at a stop, or None if they were not kept."""
        if ABSORPTIONS not in self.dataset:
            return None
        fates = self.dataset[ABSORPTIONS]
        if (fates.isnull() & (self._fate("stopped") > 0)).any():
            return None
        return KeptFates(self.dataset.assign({ENDS: fates.fillna(self.dataset[ENDS])}))

    def of_endings(self, endings: list[int], grid: Floats) -> tuple[LifeTable, xr.DataArray]:
        """Return the life table of ending with one of these terminations, at these times."""
        fates = self._kept(ENDS).drop_vars(DIMS.values(), errors="ignore")
        distances = abs(fates["time"].to_numpy()[:, None] - grid)
        between = distances.min(0) > 1e-9 * abs(grid)
        if between.any():
            what = f"what had happened by time {grid[between][0]:g}, which is no output time"
            raise unanswerable(what, "add it to the ensemble's times")
        fates = fates.isel(time=distances.argmin(0))
        stop_passes = xr.DataArray(STOPPED in endings)
        return _life_table(fates, ABSORBED in endings, stop_passes, 0, HALF_AN_INTERVAL)

    @staticmethod
    def refusal_of(quantities: Sequence[Quantity], threshold: Threshold) -> InputError | None:
        """Return the error for a passage that the counts of fates do not tell, or else None."""
        quantity = quantities[0]
        output = str(quantity.source.name)
        is_zero = (np.floor(threshold.level) if output == "counts" else threshold.level) == 0
        if threshold.rising or not is_zero or output not in ZEROS:
            return unanswerable(
                f"when {quantity.name} first passed {threshold.level:g}",
                "make that condition the ensemble's stop_when. For the chance by the horizon, "
                "take the distribution of a peak or of an event's first_fired",
            )
        if len(quantities) > 1 or quantity.terms.max() > 1:
            return unanswerable("when a sum was first zero", "record a definition that is the sum")
        return None

    def of_zeros(
        self, quantities: Sequence[Quantity], threshold: Threshold, stop_passes: xr.DataArray
    ) -> tuple[LifeTable, xr.DataArray]:
        """Return the life table of first being zero at an output time.

        `stop_passes` tells whether a path that was stopped has then reached zero.
        """
        if refusal := self.refusal_of(quantities, threshold):
            raise refusal
        quantity = quantities[0]
        output = str(quantity.source.name)
        fates = self._kept(ZEROS[output])
        dim = DIMS[output]
        if dim not in fates.dims:
            fates = fates.expand_dims(dim)
        fates = fates.transpose(..., dim)
        late = self.late(values_of(quantity, quantity.source))
        return _life_table(values_of(quantity, fates), True, stop_passes, late, 0.0)

    def late(self, sketches: xr.DataArray) -> xr.DataArray:
        """Return how many paths lack a value though they were not cut short, as before a start."""
        missing = count_missing(sketches).drop_vars(REPLICATE, errors="ignore")
        return missing - self._fate("stopped_before") - self._fate("truncated_before")

    def _fate(self, fate: str) -> xr.DataArray:
        """Return how many paths have had this fate by each output time."""
        return self._kept(ENDS).sel({FATE: fate}, drop=True)

    def _kept(self, name: str) -> xr.DataArray:
        """Return one of the variables of fates, computed and in order of time."""
        if name not in self.dataset or "time" not in self.dataset.coords:
            raise InputError(
                f"this needs {name!r} along time, which the dataset has lost; "
                f"keep it when you pick variables"
            )
        fates = self.dataset[name].drop_vars(REPLICATE).compute()
        if (fates == LOST_COUNT).any():
            raise lost_chunk(name)
        return (fates if "time" in fates.dims else fates.expand_dims("time")).sortby("time")


def _life_table(
    fates: xr.DataArray,
    reaching_passes: bool,
    stop_passes: xr.DataArray,
    unseen: xr.DataArray | int,
    time_at_risk: float,
) -> tuple[LifeTable, xr.DataArray]:
    """Turn running counts of fates into a life table, and an array with its coordinates.

    `reaching_passes` and `stop_passes` tell whether those two fates count as a passage.
    """
    paths, reached, stopped, stopped_before, truncated_before = (
        fates.isel({FATE: place}, drop=True) for place in range(fates.sizes[FATE])
    )
    paths = paths.transpose(..., "time")
    passed = reached * reaching_passes + stopped * stop_passes
    left = stopped_before * ~stop_passes + truncated_before
    passed_counts, left_counts, unseen_counts = (
        (0 * paths + counts).transpose(*paths.dims).values for counts in (passed, left, unseen)
    )
    # A concat of different times leaves gaps, at which the undecided paths are unseen.
    replicates = _carried_over_gaps(paths.to_numpy())[..., -1:]
    passed_so_far = _carried_over_gaps(passed_counts)
    left_so_far = _carried_over_gaps(left_counts)
    undecided = replicates - passed_so_far - left_so_far
    hidden = np.where(np.isnan(unseen_counts), undecided, unseen_counts).astype(np.int64)
    passing = np.diff(passed_so_far, prepend=0)
    leaving = np.diff(left_so_far, prepend=0)
    return LifeTable(replicates, passing, leaving, hidden, time_at_risk), make_room(paths, FIGURES)


def _carried_over_gaps(counts: Floats) -> Ints:
    """Return running counts along the last dim, with the count before it in place of each NaN."""
    return np.nan_to_num(np.fmax.accumulate(counts, -1)).astype(np.int64)
