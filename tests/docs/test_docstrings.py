"""Every public class and function describes its arguments, and has an example that runs.

The example of a method may use the names that the example of its class has defined.
"""

import doctest
import inspect
import re

import pytest

import gillespie_dask as gd
from gillespie_dask.analysis.ensemble_accessor import EnsembleResults
from gillespie_dask.analysis.laws.accessor import LawResults
from gillespie_dask.analysis.states_accessor import StatesAccessor
from gillespie_dask.inference.forecasts.accessor import Forecasts
from gillespie_dask.inference.results.accessors import Filters, Posterior

ACCESSORS = [EnsembleResults, LawResults, Forecasts, StatesAccessor, Filters, Posterior]
PUBLIC = [getattr(gd, name) for name in gd.__all__ if callable(getattr(gd, name))] + ACCESSORS
# Users are given these, and never call their constructors.
RETURNED = [*ACCESSORS, gd.Comparison, gd.Status, gd.Trajectory, gd.Verification]
WITHOUT_ARGUMENTS = [*RETURNED, gd.Error, gd.Termination]


def methods_of(owner):
    """Return the public methods of ours that a class has, less those of another public class."""
    if not inspect.isclass(owner):
        return []
    bases = [base for base in owner.__mro__[1:] if base in PUBLIC]
    return [
        method
        for name, method in inspect.getmembers(owner, inspect.isroutine)
        if not name.startswith("_")
        and (getattr(method, "__module__", None) or "").startswith("gillespie_dask")
        and not any(hasattr(base, name) for base in bases)
    ]


@pytest.mark.parametrize("owner", PUBLIC, ids=lambda owner: owner.__name__)
def test_arguments_are_described(owner):
    called = methods_of(owner) if owner in WITHOUT_ARGUMENTS else [owner, *methods_of(owner)]
    missing = [
        f"{function.__qualname__}({name})"
        for function in called
        for name in inspect.signature(function).parameters
        if name != "self"
        and not re.search(
            rf"^ +(\*{{0,2}}\w+, )*\*{{0,2}}{name}[,:]", inspect.getdoc(function) or "", re.M
        )
    ]
    assert not missing


@pytest.mark.parametrize("owner", PUBLIC, ids=lambda owner: owner.__name__)
def test_examples_run(owner, tmp_path, monkeypatch):
    if owner is gd.from_op_system:
        pytest.importorskip("op_system")
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    shared = {"gd": gd}
    for function in [owner, *methods_of(owner)]:
        name = function.__qualname__
        text = inspect.getdoc(function) or ""
        example = doctest.DocTestParser().get_doctest(text, shared, name, name, 0)
        assert example.examples, f"{name} has no example"
        assert not runner.run(example, clear_globs=False).failed, name
        if function is owner:
            shared = example.globs
