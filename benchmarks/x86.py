"""Checks under emulation that x86-64 gives the same numbers as this machine.

    python benchmarks/x86.py

An x86-64 Python is installed, with this environment's versions of the dependencies. Under
qemu-user it runs the tests that pin paths, those that resume and replay a released store, and a
job of every kind. This machine then runs the same jobs, compares them, and verifies the emulated
stores. So the check says most on another processor, such as ARM.
"""

import argparse
import compileall
import shutil
import sys
import tempfile
import time
import tomllib
from importlib.metadata import distributions
from pathlib import Path

import xarray as xr
from faults.jobs import KINDS, shown_in
from faults.needs import REPOSITORY, call, clean_up_when_terminated, require

import gillespie_dask as gd

PINNING_TESTS = [
    "tests/engines/test_frozen_paths.py",
    "tests/engines/test_binomial_cuts.py::"
    "test_a_model_with_plain_hazards_keeps_the_paths_of_revision_1",
    "tests/store/test_store_format.py",
]
_QEMU = "qemu-x86_64-static"
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_GLIBC_MINOR = 28
_TEST_OF_THE_EMULATOR = """
import platform, numpy
assert platform.machine() == "x86_64"
values = numpy.random.default_rng(1).random(1000)
assert values[values.argsort()].tolist() == sorted(values), "this qemu makes NumPy sort wrongly"
"""


def install(prefix: Path) -> None:
    """Install Python and the C libraries from conda-forge, and the dependencies as wheels."""
    glibc = f"2.{_GLIBC_MINOR}"
    call(
        *("micromamba", "create", "--yes", "--quiet", "--no-pyc", "--prefix", prefix),
        *("--platform", "linux-64", "--channel", "conda-forge"),
        *(f"python={_PYTHON}", f"sysroot_linux-64={glibc}", "libstdcxx"),
        env={"CONDA_OVERRIDE_GLIBC": glibc},
    )
    # Byte code is the same on every processor, and this one makes it ten times as fast.
    library = prefix / f"lib/python{_PYTHON}"
    compileall.compile_dir(library, maxlevels=1, quiet=2)

    versions = prefix / "versions.txt"
    installed = {package.name: package.version for package in distributions()}
    versions.write_text("".join(f"{name}=={version}\n" for name, version in installed.items()))
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    platforms = ["manylinux2014", *(f"manylinux_2_{n}" for n in range(17, _GLIBC_MINOR + 1))]
    call(
        *(sys.executable, "-m", "pip", "install", "--quiet", "--only-binary", ":all:"),
        *(f"--platform={platform}_x86_64" for platform in platforms),
        *("--target", prefix / "wheels", "--constraint", versions),
        *(*project["dependencies"], "pytest", "hypothesis"),
    )


def emulate(prefix: Path, *arguments: object) -> None:
    """Run the x86-64 Python, on a processor with AVX2 and fused multiplication."""
    paths = [prefix / "wheels", REPOSITORY, REPOSITORY / "benchmarks"]
    call(
        *(_QEMU, "-cpu", "max", "-L", prefix / "x86_64-conda-linux-gnu/sysroot"),
        *("-E", f"LD_LIBRARY_PATH={prefix / 'lib'}", prefix / "bin/python", *arguments),
        env={
            "PYTHONPATH": ":".join(map(str, paths)),
            "GILLESPIE_DASK_CACHE": str(prefix / "kernels"),
            # Under qemu 7.2, NumPy's argsort with AVX2 misorders or crashes. Our kernels keep AVX2.
            "NPY_DISABLE_CPU_FEATURES": "X86_V3 AVX2",  # its name from NumPy 2.4, and before
        },
    )


def compare(native: Path, emulated: Path) -> str:
    """Say how closely two stores agree, or raise an `AssertionError` if `verify` would object."""
    report = gd.verify(emulated, workers=1)
    assert report.ok, report.faults
    here, there = shown_in(native), shown_in(emulated)
    if here.equals(there):
        return "equal, bit for bit"
    for name, variable in here.variables.items():
        if variable.dtype.kind != "f":
            xr.testing.assert_equal(variable, there.variables[name])
    xr.testing.assert_allclose(here, there, rtol=1e-9, atol=1e-12)
    return "equal whole numbers, and real numbers within 1e-9"


def check_jobs(prefix: Path, folder: Path) -> list[str]:
    """Run a job of each kind on both processors, and return the kinds that differ."""
    program = ("-m", "faults.small_runs")
    call(sys.executable, *program, folder / "native", env={"PYTHONPATH": ".:benchmarks"})
    emulate(prefix, *program, folder / "emulated")
    different = []
    for kind in KINDS:
        stores = (next(folder.glob(f"{side}/{kind}/clean-*")) for side in ("native", "emulated"))
        try:
            print(f"{kind}: {compare(*stores)}", flush=True)
        except AssertionError as error:
            print(f"FAILED: {kind}: {error}", flush=True)
            different.append(kind)
    return different


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--keep", type=Path, help="a folder for x86-64's Python, to use it again")
    options = parser.parse_args()
    require({_QEMU: "Debian's qemu-user-static", "micromamba": "from conda-forge"})
    clean_up_when_terminated()
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="gillespie-x86-") as scratch:
        prefix = (options.keep or Path(scratch)).resolve() / "x86-64"
        if not (prefix / "wheels").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            install(prefix)
        emulate(prefix, "-c", _TEST_OF_THE_EMULATOR)
        emulate(prefix, "-m", "pytest", "-v", f"--basetemp={scratch}/tests", *PINNING_TESTS)
        different = check_jobs(prefix, Path(scratch))
    if different:
        sys.exit(f"These jobs differ on x86-64: {', '.join(different)}")
    print(f"x86-64 gives the same numbers; checked in {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()
