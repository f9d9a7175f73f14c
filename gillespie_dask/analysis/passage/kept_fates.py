"""The life tables of a summary, from the counts of fates that its tasks kept."""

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
from gillespie_dask.analysis.passage.life_tables import FIGURES, HALF_AN_INTERVAL, LifeTable
from gillespie_dask.analysis.passage.returns import Threshold
from gillespie_dask.errors import InputError
from gillespie_dask.problem.results.outputs import ABSORBED, STOPPED
from gillespie_dask.runs.ensemble.fates import ABSORPTIONS, ENDS, FATE, ZEROS
from gillespie_dask.runs.ensemble.variables import checksums
from gillespie_dask.typedefs import REPLICATE, Floats


class KeptFates(Outcomes):
    """Each life table comes with an array that has its dims and coordinates."""

    @cached_property
    def any_stopped(self) -> bool:
        return ENDS in self.dataset and bool((self._fate("stopped") > 0).any())

    def attributes_hold(self, checksum: str, *, stopped_only: bool = False) -> bool:
        expected = checksums(self.dataset.attrs).get(checksum)
        if expected is None or checksum not in self.dataset:
            return False
        concerned = self._fate("stopped" if stopped_only else "paths") > 0
        return not (concerned & (self.dataset[checksum] != expected)).any()

    def with_absorption_at_stops(self) -> "KeptFates | None":
        if ABSORPTIONS not in self.dataset:
            return None
        fates = self.dataset[ABSORPTIONS]
        if (fates.isnull() & (self._fate("stopped") > 0)).any():
            return None
        return KeptFates(self.dataset.assign({ENDS: fates.fillna(self.dataset[ENDS])}))

    def of_endings(self, endings: list[int], grid: Floats) -> tuple[LifeTable, xr.DataArray]:
        fates = self._kept(ENDS).drop_vars(DIMS.values(), errors="ignore")
        distances = abs(fates["time"].to_numpy()[:, None] - grid)
        if (between := distances.min(0) > 1e-9 * abs(grid)).any():
            what = f"what had happened by time {grid[between][0]:g}, which is no output time"
            raise unanswerable(what, "add it to the ensemble's times")
        fates = fates.isel(time=distances.argmin(0))
        stop_passes = xr.DataArray(STOPPED in endings)
        return _life_table(fates, ABSORBED in endings, stop_passes, 0, HALF_AN_INTERVAL)

    @staticmethod
    def refusal_of(quantities: Sequence[Quantity], threshold: Threshold) -> InputError | None:
        """Return the error for a passage that the counts of fates do not tell, or else None."""
        quantity, output = quantities[0], str(quantities[0].source.name)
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
        if refusal := self.refusal_of(quantities, threshold):
            raise refusal
        quantity, output = quantities[0], str(quantities[0].source.name)
        fates, dim = self._kept(ZEROS[output]), DIMS[output]
        fates = (fates if dim in fates.dims else fates.expand_dims(dim)).transpose(..., dim)
        late = self.late(values_of(quantity, quantity.source))
        return _life_table(values_of(quantity, fates), True, stop_passes, late, 0.0)

    def late(self, sketches: xr.DataArray) -> xr.DataArray:
        """Return how many paths lack a value though they were not cut short, as before a start."""
        missing = count_missing(sketches).drop_vars(REPLICATE, errors="ignore")
        return missing - self._fate("stopped_before") - self._fate("truncated_before")

    def _fate(self, fate: str) -> xr.DataArray:
        return self._kept(ENDS).sel({FATE: fate}, drop=True)

    def _kept(self, name: str) -> xr.DataArray:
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
    paths, reached, stopped, stopped_before, truncated_before = (
        fates.isel({FATE: place}, drop=True) for place in range(fates.sizes[FATE])
    )
    paths = paths.transpose(..., "time")
    passed = reached * reaching_passes + stopped * stop_passes
    left = stopped_before * ~stop_passes + truncated_before
    columns = [(0 * paths + own).transpose(*paths.dims).values for own in (passed, left, unseen)]
    # A concat of different times leaves gaps, at which the undecided paths are unseen.
    replicates, so_far, lost = (
        np.nan_to_num(np.fmax.accumulate(own, -1)).astype(np.int64)
        for own in (paths.to_numpy(), *columns[:2])
    )
    replicates = replicates[..., -1:]
    hidden = np.where(np.isnan(columns[2]), replicates - so_far - lost, columns[2]).astype(np.int64)
    passing, leaving = np.diff(so_far, prepend=0), np.diff(lost, prepend=0)
    return LifeTable(replicates, passing, leaving, hidden, time_at_risk), make_room(paths, FIGURES)
