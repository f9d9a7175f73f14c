"""Machine code: what generated code holds, which units a model needs, and how they are shared."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gillespie_dask as gd
from gillespie_dask.engines.methods import engine_for
from gillespie_dask.jit.cache import source_digest

pytestmark = pytest.mark.slow

SCRIPT = '''
from gillespie_dask.jit import numba_internals, units
from gillespie_dask.engines.compiled.structures import Box
link = numba_internals.link
numba_internals.link = lambda *args: print("compiled", end=" ") or link(*args)
kernel = units.load_generated("""
from gillespie_dask.jit.units import export
from gillespie_dask.engines.compiled.structures import Box
@export
def advance(box: Box) -> int:
    return 6 * box.epoch
""")
print(kernel.bind(Box(epoch=7))())
'''


def start(cache):
    environment = os.environ | {"GILLESPIE_DASK_CACHE": str(cache)}
    command = [sys.executable, "-c", SCRIPT]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def source_of(model, **options):
    ensemble = gd.Ensemble(model, **{"times": [1], "replicates": 2} | options)
    return engine_for(ensemble._banks.problem, "compiled").steps.source


def test_values_grids_and_varied_inputs_never_change_the_code(seir):
    variants = [
        {"parameters": {"beta": 0, "gamma": 7}, "initial": {"S": 10**9}},
        {"parameters": {"beta": [0.1, 0.2]}, "sweep": {"I": [1, 2], "sigma": [0, 3]}},
        {"times": range(500), "record": ["I"], "max_events": 5},
    ]
    assert {source_of(seir, **options) for options in variants} == {source_of(seir)}


def test_the_code_holds_none_of_the_users_text():
    def named(species, rate, reaction):
        reactions = {reaction: f"`{species}` -> 0 @ `{rate}` * `{species}`"}
        return gd.Model(species={species: 3}, parameters={rate: 1}, reactions=reactions)

    hostile = named("import os", "x'); print('", '"""')
    assert source_of(hostile) == source_of(named("A", "k", "r"))
    assert gd.Ensemble(hostile, times=[99], replicates=1, seed=1).run().event_count == 3


def test_processes_that_start_together_compile_once_and_damage_is_compiled_again(tmp_path):
    racers = [start(tmp_path) for _ in range(3)]
    assert sorted(racer.communicate()[0] for racer in racers) == ["42\n", "42\n", "compiled 42\n"]
    (entry,) = (path for path in tmp_path.glob("*/steps_*") if path.suffix != ".lock")
    entry.write_bytes(entry.read_bytes()[:-9] + bytes(9))
    assert start(tmp_path).communicate()[0] == "compiled 42\n"


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert start(tmp_path / "file" / "cache").communicate()[0] == "compiled 42\n"


def test_the_key_of_the_cache_covers_subfolders(tmp_path):
    package = shutil.copytree(Path(gd.__file__).parent, tmp_path / "copy")
    digests = {source_digest(package)}
    files = ["engines/compiled/stepping/moves.py", "problem/rules.py", "expressions/functions.py"]
    files.append("reducers/counting.py")
    for file in files:
        (package / file).write_text("# changed")
        digests.add(source_digest(package))
    assert len(digests) == 1 + len(files)


UNITS = """
import gillespie_dask as gd
from gillespie_dask.jit import units
model = gd.Model(species={"X": 9}, reactions={"die": "X -> 0 @ X"})
for options in ({}, {"peaks": ["X"]}, {"method": "rejection"}):
    gd.Ensemble(model, times=[1], replicates=2, **options).run()
    loaded = (unit.removesuffix(".kernel") for unit in units._loaded if "." in unit)
    print(*(unit.rpartition(".")[2] for unit in loaded))
"""


def test_a_model_loads_only_the_units_that_it_needs():
    lines = subprocess.check_output([sys.executable, "-c", UNITS], text=True).splitlines()
    plain, observed, rejection = (set(line.split()) for line in lines)
    assert plain == {"lanes"}
    assert observed - plain == {"changes", "direct", "moves", "instant", "recording", "interpreter"}
    assert rejection - observed == {"rejection"}


OVERRUN = """
import numpy as np
from gillespie_dask.jit.units import export, load
from gillespie_dask.jit.waiting import run_to_the_end
from gillespie_dask.engines.compiled.structures import Launch

@export
def kernel(launch: Launch) -> int:
    launch.times[launch.size] = launch[launch.next_row].horizon
    return 0

launch = Launch(times=np.zeros(3))
for launch.size, launch.next_row in ((2, 0), (3, 0), (-1, 0), (0, 1)):
    try:
        print(run_to_the_end(load(kernel).bind(launch), launch, None))
    except IndexError as error:
        print(error)
"""


def test_the_debugging_mode_reports_an_access_out_of_bounds(tmp_path):
    environment = os.environ | {"GILLESPIE_DASK_CHECK_BOUNDS": "1"}
    environment["GILLESPIE_DASK_CACHE"] = str(tmp_path)
    output = subprocess.check_output([sys.executable, "-c", OVERRUN], env=environment, text=True)
    array, field = "an array of float64 in kernel", "Launch.horizon in kernel"
    assert [line.rpartition(": ")[2] for line in output.splitlines()] == [
        "None",
        array,
        array,
        field,
    ]


@pytest.mark.parametrize(
    "name",
    [
        "_final_module",
        "_linking_libraries",
        "create_ir_module",
        "enable_object_caching",
        "serialize_using_object_code",
        "get_pointer_to_function",
    ],
)
def test_numba_still_has_the_private_names_that_are_used(name):
    try:
        from gillespie_dask.jit import numba_internals

        numba_internals._Pipeline.define_pipelines(None)
        library = numba_internals.cpu_target.target_context.codegen().create_library("probe")
        getattr(library, name)
    except (ImportError, AttributeError) as error:
        pytest.fail(f"Numba has moved a name that runtime/numba_internals.py uses: {error}")


def test_no_other_module_uses_numbas_private_names():
    sources = Path(gd.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "numba.core" in path.read_text()] == [
        "numba_internals.py"
    ]
