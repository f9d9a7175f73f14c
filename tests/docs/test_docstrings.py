"""The reference has all that is public, each with its arguments and an example that runs.

The example of a method may use the names that the example of its class has defined.
"""

import doctest
import inspect
import re

import click
import pytest
from generate_reference import ACCESSORS, DOCUMENTED, NEVER_CALLED, methods_of

import gillespie_dask as gd
from gillespie_dask import accessor
from gillespie_dask.cli.main import main


def test_the_reference_has_every_public_name():
    exported = {getattr(gd, name) for name in gd.__all__ if name != "__version__"}
    assert set(DOCUMENTED) == exported | set(ACCESSORS)


def test_the_reference_has_every_accessor():
    returned = re.findall(r"(\w+)\(dataset\)", inspect.getsource(accessor.gillespie))
    assert set(returned) <= {each.__name__ for each in ACCESSORS}
    assert returned


def test_options_are_described():
    missing = [
        f"{name} {option.opts[0]}"
        for name, command in main.commands.items()
        for option in command.params
        if isinstance(option, click.Option) and not re.match(r"[A-Z]", option.help or "")
    ]
    assert not missing


@pytest.mark.parametrize("owner", DOCUMENTED, ids=lambda owner: owner.__name__)
def test_arguments_are_described(owner):
    methods = methods_of(owner).values()
    called = methods if owner in NEVER_CALLED else [owner, *methods]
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


@pytest.mark.parametrize("owner", DOCUMENTED, ids=lambda owner: owner.__name__)
def test_examples_run(owner, tmp_path, monkeypatch):
    if owner is gd.from_op_system:
        pytest.importorskip("op_system")
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    shared = {"gd": gd}
    for function in [owner, *methods_of(owner).values()]:
        name = function.__qualname__
        text = inspect.getdoc(function) or ""
        example = doctest.DocTestParser().get_doctest(text, shared, name, name, 0)
        assert example.examples, f"{name} has no example"
        assert not runner.run(example, clear_globs=False).failed, name
        if function is owner:
            shared = example.globs
