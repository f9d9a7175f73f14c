"""Exact, fast and resumable Gillespie ensembles on Dask, stored in Zarr."""

from importlib import import_module as _import_module

from wrapt import register_post_import_hook as _after_import

from gillespie_dask.comparison.compare import compare
from gillespie_dask.comparison.report import Comparison
from gillespie_dask.errors import Error
from gillespie_dask.formats.load import load, loads
from gillespie_dask.formats.opsystem.reader import from_op_system
from gillespie_dask.inference.data.reading.data import Data
from gillespie_dask.inference.estimators.fits.fit import Fit
from gillespie_dask.inference.estimators.maxima.maximize import Maximize
from gillespie_dask.inference.likelihoods.filters.filter import Filter
from gillespie_dask.inference.likelihoods.snapshots.snapshots import Snapshots
from gillespie_dask.model.model import Model
from gillespie_dask.model.network.network import Timed
from gillespie_dask.problem.results.outputs import Termination
from gillespie_dask.projection.master_equation import master_equation
from gillespie_dask.rate_equations import mean_field
from gillespie_dask.runs.ensemble.ensemble import Ensemble
from gillespie_dask.stores.open import open_store as open
from gillespie_dask.stores.resume import resume
from gillespie_dask.stores.status import Status, status
from gillespie_dask.stores.verify import Verification, verify
from gillespie_dask.trajectories.simulate import replay, simulate
from gillespie_dask.trajectories.trajectory import Trajectory
from gillespie_dask.version import __version__

__all__ = [
    "Comparison",
    "Data",
    "Ensemble",
    "Error",
    "Filter",
    "Fit",
    "Maximize",
    "Model",
    "Snapshots",
    "Status",
    "Termination",
    "Timed",
    "Trajectory",
    "Verification",
    "__version__",
    "compare",
    "from_op_system",
    "load",
    "loads",
    "master_equation",
    "mean_field",
    "open",
    "replay",
    "resume",
    "simulate",
    "status",
    "verify",
]

# xarray is slow to import, so `ds.gillespie` is registered whenever something else imports it.
_after_import(lambda _: _import_module("gillespie_dask.accessor"), "xarray")
