"""How `auto` chooses the method and the engine, and which choices are refused.

A method *pairs* the points of a sweep if a replicate has the same random numbers at each of them.
*Lanes* are the compiled direct method's way of running several paths side by side.
"""

import math

import numpy as np

from gillespie_dask.arguments import finite
from gillespie_dask.engines.independence import has_smooth_rates, independent_nodes
from gillespie_dask.engines.methods import ENGINES, METHODS
from gillespie_dask.engines.step_size import (
    definitions_of,
    direct_operations,
    flat_reactions,
    live_at_start,
    names_reached,
)
from gillespie_dask.errors import InputError, suggest
from gillespie_dask.model.model import Model
from gillespie_dask.model.network.flat import fits_written_out
from gillespie_dask.problem.options import EXACT, HYBRID, MEAN_FIELD, Accuracy, Options
from gillespie_dask.problem.prepare.steps import check_steppable
from gillespie_dask.problem.spec import Spec

# Limits on the operations in a direct step; docs/validation/methods.md has the measurements.
_MOST_FOR_DIRECT = 400
MOST_IN_LANES = 1200
# Only the direct method pairs the points of a sweep. The replicates that this saves make up for its
# slower events if the model is well mixed, as when a propensity reads this share of the species.
_LEAST_SHARE_READ = 1 / 20
_MOST_PAIRED_REACTIONS = 600
_MOST_REACTIONS_IN_A_NODE = 32
_MOST_ACCURACY = {"dt": math.inf, "tolerance": 0.5}
_INTEGRATORS_TOLERANCES = 1e-13, 1e-3


def choose_method(model: Model, method: str, *, compared: bool, smooth_inputs: bool = False) -> str:
    """Return the method to use for `method`, which may be `auto`, or refuse it for this model.

    `compared` says that there are points of a sweep to compare. `smooth_inputs` says that the run
    gives a parameter which moves smoothly with time.
    """
    network = model.network
    if method == "auto" and network.variables:
        return HYBRID
    if method == "auto":
        best = network.remembered("method", compared, lambda: _best_method(model, compared))
        return "rejection" if smooth_inputs and not METHODS[best].runs_smooth_rates else best
    if str(method).lower() in ("ode", "deterministic"):
        raise InputError(f"unknown method {method!r}: call gd.mean_field")
    if method not in list(METHODS):
        raise InputError(f"unknown method {method!r}{suggest(method, ['auto', *METHODS])}")
    if method == HYBRID and not network.variables:
        raise InputError(
            "method 'hybrid' needs a model with variables, or species under continuous="
        )
    if network.variables and method not in (HYBRID, MEAN_FIELD):
        what = "continuous species" if network.continuous else "variables"
        raise InputError(f"method {method!r} cannot run {what}; use 'hybrid', which 'auto' picks")
    if network.callbacks and not METHODS[method].runs_callables:
        raise InputError(f"method {method!r} cannot run a Python callable; use 'direct'")
    if not METHODS[method].runs_smooth_rates and (smooth_inputs or has_smooth_rates(network)):
        raise InputError(
            f"method {method!r} cannot run a rate that moves smoothly with time; "
            f"use 'rejection', or give that rate as steps"
        )
    if METHODS[method].accuracy == "dt":
        check_steppable(network)
    return method


def choose_accuracy(method: str, asked: Accuracy) -> Accuracy:
    """Return the checked `dt` or `tolerance` of a method, with its default filled in.

    `method` may be `auto`, which is exact and takes neither.
    """
    option = METHODS[method].accuracy if method in METHODS else None
    other_options = (asked.given.keys() & _MOST_ACCURACY.keys()) - {option}
    if other_options:
        name = min(other_options)
        remedy = f"{option} in its place" if option else f"leave {name} out"
        owner = next(other for other, row in METHODS.items() if row.accuracy == name)
        raise InputError(
            f"{name} belongs to the approximate method {owner!r}, and the method here is "
            f"{method!r}; give method={owner!r}, or {remedy}"
        )
    if option is None:
        return EXACT
    if method == MEAN_FIELD and asked.continuous:
        raise InputError("all species are continuous in the mean field; leave continuous out")
    value = asked.given.get(option, METHODS[method].default_accuracy)
    if value is None:
        raise InputError(
            f"method {method!r} needs {option}, the length of a step, as in {option}=0.25"
        )
    value = finite(value, option)
    least, most = _INTEGRATORS_TOLERANCES
    if method in (HYBRID, MEAN_FIELD) and not least <= value <= most:
        raise InputError(
            f"tolerance must be from {least:g} to {most:g} for {method!r}, got {value:g}"
        )
    most = _MOST_ACCURACY[option]
    if not 0 < value <= most:
        limit = f" and at most {most:g}" if most < math.inf else ""
        raise InputError(f"{option} must be above 0{limit}, got {value:g}")
    return Accuracy.from_record(asked.given | {option: value})


def _best_method(model: Model, compared: bool) -> str:
    network = model.network
    if network.callbacks or direct_operations(model, _MOST_FOR_DIRECT) <= _MOST_FOR_DIRECT:
        return "direct"
    suits_nodes = network.has_registers and not has_smooth_rates(network)
    if suits_nodes and np.bincount(independent_nodes(network)).max() <= _MOST_REACTIONS_IN_A_NODE:
        return "nodes"
    return "direct" if compared and _pairing_pays(model) else "rejection"


def _pairing_pays(model: Model) -> bool:
    """Return True if pairing the points of a sweep makes up for the direct method's cost."""
    reactions = sum(1 if rows is None else len(rows) for rows in live_at_start(model).values())
    return reactions <= _MOST_PAIRED_REACTIONS and _is_well_mixed(model)


def is_loosely_coupled(model: Model) -> bool:
    """Return True for a large model in which two paths with one stream of events soon part."""
    if model.network.callbacks or direct_operations(model, _MOST_FOR_DIRECT) <= _MOST_FOR_DIRECT:
        return False
    return not _is_well_mixed(model)


def _is_well_mixed(model: Model) -> bool:
    """Return True if some propensity reads a large share of the species."""
    network = model.network
    definitions = definitions_of(model.network)
    least = _LEAST_SHARE_READ * network.numbering("species").count
    for reaction in flat_reactions(model):
        read = names_reached(reaction.propensity, definitions, set())
        if sum(network.families.section_of(name) == "species" for name in read) >= least:
            return True
    return False


def needs_writing_out(model: Model, options: Options, engine: str) -> bool:
    """Return True if the model's arrays must be written out as single elements for this run.

    The NumPy engine and the lanes' generated code take one element at a time.
    """
    network = model.network
    if network.is_written_out or engine == "numpy" or network.callbacks:
        return True
    if not METHODS[options.method].revisions[options.revision].keeps_families:
        return True

    def suits_lanes() -> bool:
        room = MOST_IN_LANES - network.numbering("species").count
        return room > 0 and direct_operations(model, room) <= room and fits_written_out(network)

    return options.method == "direct" and network.remembered("lanes", None, suits_lanes)


def describe_choice(model: Model) -> str:
    """Return the words with which a model shows the method that `auto` would choose."""
    alone = choose_method(model, "auto", compared=False)
    swept = choose_method(model, "auto", compared=True)
    if swept == "rejection":
        return (
            "rejection, which does not pair the points of a sweep. In a model this large or this "
            "loosely coupled, method='binomial' pairs them, and method='direct' may not"
        )
    return alone if alone == swept else f"{alone}, or direct to pair the points of a sweep"


def choose_engine(spec: Spec, engine: str) -> str:
    """Return the engine to use for `engine`, which may be `auto`, or refuse it.

    Paths that depend on their engine keep to the one that first computed them.
    """
    method = spec.options.method
    if engine not in ENGINES:
        raise InputError(f"unknown engine {engine!r}{suggest(engine, ENGINES)}")
    has_callbacks = bool(spec.model.network.callbacks)
    if engine == "compiled" and has_callbacks:
        raise InputError("the compiled engine cannot run a Python callable; use engine='numpy'")
    if engine == "numpy" and engine not in METHODS[method].engines:
        raise InputError(
            f"this ensemble uses the {method} method, which the NumPy engine does not have. "
            f"Use the compiled engine, or ask for method='direct', which gives other paths"
        )
    if spec.engine is not None:
        return spec.engine
    if engine != "auto":
        return engine
    return "numpy" if has_callbacks else "compiled"
