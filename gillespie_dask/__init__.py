"""Exact, fast and resumable Gillespie ensembles on Dask, stored in Zarr."""

from gillespie_dask.errors import Error
from gillespie_dask.formats.load import load
from gillespie_dask.formats.opsystem.reader import from_op_system
from gillespie_dask.model.model import Model
from gillespie_dask.model.network import Timed
from gillespie_dask.version import __version__

__all__ = ["Error", "Model", "Timed", "__version__", "from_op_system", "load"]
