"""The table of methods: their revisions, their options, and what can run them."""

import functools
import math
import pkgutil
import threading
from collections.abc import Mapping
from typing import NamedTuple

from gillespie_dask.engines.contract import Engine, RunFilters
from gillespie_dask.problem.options import HYBRID, MEAN_FIELD
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.rules import COARSE_CLOCK

ENGINES = ("auto", "compiled", "numpy")
BANK_BYTES = 64 * 2**20


class MethodOptions(NamedTuple):
    """The settings in which the revisions of a method differ."""

    # Once the total rate times the clock passes this, the rounding of each wait is carried over.
    coarse_clock: float
    # After anything but a reaction, the rejection method renews every bound until that has come
    # to so many on a path. From then on it renews only those that the change reaches.
    most_rebuilt: float
    keeps_families: bool  # whether a model's arrays may stay whole, and not be written out
    # Whether the direct method bounds a rate that moves with time over its whole window, and needs
    # the rate itself only for a candidate that falls between the bounds.
    keeps_bounds: bool
    # Whether a leap is also held to how fast the counts relax, and kept from where a rate stops.
    looks_around: bool = False
    # For a sample inside a leap, so few firings are placed one by one, and more by halving.
    placed_singly: int = 0
    # With more channels, the exact steps between leaps are those of rejection.
    most_direct_channels: float = math.inf
    # Whether a long sum with weights is kept up to date, and has an interval as a count does.
    keeps_weighted_totals: bool = False
    # Whether a sum of counts is kept up to date even if it is only of middling length.
    keeps_middling_totals: bool = False
    # A low count that so many programs read gets a wider interval.
    least_wide_readers: float = math.inf
    # A count that so many programs read keeps its old interval too, if it leaves that quickly.
    least_hub_readers: float = math.inf


class Method(NamedTuple):
    """A row of the table of methods."""

    # A store records the revision that it began with, and keeps to it. Add one whenever a change
    # alters the paths.
    revisions: Mapping[int, MethodOptions]
    engines: Mapping[str, str]  # the class for each engine; Numba is only imported if it is used
    runs_callables: bool
    runs_smooth_rates: bool = True
    accuracy: str | None = None  # the field of `Accuracy` that sets the size of its steps
    default_accuracy: float | None = None

    @property
    def revision(self) -> int:
        """The latest revision, which new runs use."""
        return max(self.revisions)


_LATEST = MethodOptions(
    coarse_clock=COARSE_CLOCK, most_rebuilt=2**17, keeps_families=True, keeps_bounds=True
)
_EXACT = {
    1: MethodOptions(math.inf, math.inf, keeps_families=False, keeps_bounds=False),
    2: _LATEST,
}
_WITH_HUBS = _LATEST._replace(
    keeps_weighted_totals=True,
    keeps_middling_totals=True,
    least_wide_readers=16,
    least_hub_readers=128,
)
MOST_DIRECT_IN_LEAPS = 80
_CAREFUL_LEAPS = _WITH_HUBS._replace(
    looks_around=True,
    placed_singly=32,
    most_direct_channels=MOST_DIRECT_IN_LEAPS,
    keeps_weighted_totals=False,  # which could not follow the counts to a leap's middle
)

_INTEGRATING = Method(
    revisions={1: _LATEST},
    engines={
        "compiled": "gillespie_dask.engines.compiled.methods.hybrid.engine:HybridEngine",
        "numpy": "gillespie_dask.engines.reference.hybrid.engine:HybridEngine",
    },
    runs_callables=True,
    accuracy="tolerance",
    default_accuracy=1e-6,
)
METHODS = {
    "direct": Method(
        revisions=_EXACT,
        engines={
            "compiled": "gillespie_dask.engines.compiled.methods.direct.engine:DirectEngine",
            "numpy": "gillespie_dask.engines.reference.engine:ReferenceEngine",
        },
        runs_callables=True,
    ),
    "rejection": Method(
        revisions=_EXACT | {3: _WITH_HUBS},
        engines={
            "compiled": "gillespie_dask.engines.compiled.methods.rejection.engine:RejectionEngine"
        },
        runs_callables=False,
    ),
    "nodes": Method(
        revisions={1: _LATEST},
        engines={"compiled": "gillespie_dask.engines.compiled.methods.nodes.engine:NodesEngine"},
        runs_callables=False,
        runs_smooth_rates=False,
    ),
    "binomial": Method(
        revisions={1: _LATEST, 2: _LATEST},  # `Options.in_plain_steps` tells them apart
        engines={
            "compiled": "gillespie_dask.engines.compiled.methods.binomial.engine:BinomialEngine",
            "numpy": "gillespie_dask.engines.reference.binomial.engine:BinomialEngine",
        },
        runs_callables=True,
        accuracy="dt",
    ),
    "tau": Method(
        revisions={1: _LATEST, 2: _CAREFUL_LEAPS},
        engines={"compiled": "gillespie_dask.engines.compiled.methods.tau.engine:TauEngine"},
        runs_callables=False,
        accuracy="tolerance",
        default_accuracy=0.03,
    ),
    HYBRID: _INTEGRATING,
    MEAN_FIELD: _INTEGRATING._replace(default_accuracy=1e-8),
}

_FILTERS = {
    "compiled": "gillespie_dask.engines.compiled.filtering.driver:run_filters",
    "numpy": "gillespie_dask.engines.reference.filtering.driver:run_filters",
}

_lowering = threading.Lock()


def method_options(problem: Problem) -> MethodOptions:
    """Return the settings of the problem's method, at the problem's revision."""
    return METHODS[problem.options.method].revisions[problem.options.revision]


@functools.cache
def filter_for(name: str) -> RunFilters:
    """Return the function that runs particle filters on the engine with this name."""
    run: RunFilters = pkgutil.resolve_name(_FILTERS[name])
    return run


def engine_for(problem: Problem, name: str) -> Engine:
    """Return the named engine for a problem. It is built once, and kept on the problem."""
    with _lowering:
        if name not in problem.engines:
            engine_class = pkgutil.resolve_name(METHODS[problem.options.method].engines[name])
            problem.engines[name] = engine_class(problem)
    engine: Engine = problem.engines[name]
    return engine
