"""Says what a check needs of the machine, and runs the programs that it needs."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from signal import SIGTERM, signal

REPOSITORY = Path(__file__).resolve().parents[2]


def require(packages: Mapping[str, str], *, root: bool = False) -> None:
    """Exit with a list of all that is missing. `packages` tells where each program comes from."""
    if sys.platform != "linux":
        sys.exit("This check needs Linux.")
    missing = [f"{name} ({source})" for name, source in packages.items() if not shutil.which(name)]
    if root and os.geteuid() != 0:
        missing.append("to be run as root")
    if missing:
        sys.exit(f"This check needs {', and '.join(missing)}.")


def clean_up_when_terminated() -> None:
    """Make SIGTERM an exception, so that every `with` block is left in order."""
    signal(SIGTERM, lambda *_: sys.exit("Terminated."))


def call(*command: object, env: Mapping[str, str] | None = None, quiet: bool = False) -> str:
    """Run a program in the repository, and exit if it fails. If `quiet`, return its output."""
    words = [str(word) for word in command]
    result = subprocess.run(
        words,
        cwd=REPOSITORY,
        env={**os.environ, **(env or {})},
        stdout=subprocess.PIPE if quiet else None,
        text=True,
    )
    if result.returncode:
        sys.exit(f"{result.stdout or ''}FAILED with status {result.returncode}: {' '.join(words)}")
    return result.stdout or ""
