"""Builds deploy/Dockerfile, and runs the main job in the image as users other than root.

    python benchmarks/container.py [--bootstrap]

The images and containers lie in a temporary folder, so the machine's own are left alone.
"""

import argparse
import re
import shutil
import ssl
import sys
import tempfile
import time
from pathlib import Path

from faults.needs import REPOSITORY, call, clean_up_when_terminated, require

DOCKERFILE = REPOSITORY / "deploy/Dockerfile"
IMAGE = "gillespie-dask"
MAIN_JOB = [
    "run /examples/seir.yaml seir.zarr --t-end 200 --replicates 10000 --seed 1 --engine compiled",
    "verify seir.zarr",
    "summary seir.zarr I",
]
# The image's own user, and one of whom it knows nothing, as under Compose.
USERS = {"its own user": [], "another user": ["--user", "4321:4321"]}
_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"


class Buildah:
    """Runs buildah with its storage in one folder. It needs no daemon and no container runtime."""

    def __init__(self, folder: Path) -> None:
        self._storage = ("--root", folder / "images", "--runroot", folder / "state")

    def __call__(self, *arguments: object, quiet: bool = False) -> str:
        isolation = {"BUILDAH_ISOLATION": "chroot"}
        return call("buildah", *self._storage, *arguments, env=isolation, quiet=quiet).strip()


def bootstrap_base_image(buildah: Buildah, root: Path) -> None:
    """Make a Debian system with Python and pip, under the name of the Dockerfile's base image."""
    packages = "--include=python3-venv,ca-certificates"
    call("debootstrap", "--variant=minbase", packages, "bookworm", root, quiet=True)
    # As in the real image, `python` and `pip` are in /usr/local/bin.
    call("chroot", root, "python3", "-m", "venv", "/usr/local")
    # pip trusts the authorities that this machine trusts, so it works behind the same proxy.
    if trusted := ssl.get_default_verify_paths().cafile:
        shutil.copyfile(trusted, root / _AUTHORITIES.lstrip("/"))
    (name,) = re.findall(r"^FROM (\S+)", DOCKERFILE.read_text(), re.MULTILINE)
    container = buildah("from", "scratch", quiet=True)
    buildah("copy", "--quiet", container, root, "/")
    path = "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    buildah("config", "--env", path, "--env", f"PIP_CERT={_AUTHORITIES}", container)
    buildah("commit", "--quiet", container, name)


def run_main_job(buildah: Buildah, who: str) -> None:
    """Run, verify and summarise an ensemble in a new container."""
    container = buildah("from", "--pull-never", IMAGE, quiet=True)
    inside = ("run", *USERS[who], container, "--")
    user_id = buildah(*inside, "id", "-u", quiet=True)
    if user_id == "0":
        sys.exit(f"FAILED: the image runs as root for {who}")
    print(f"== the main job as {who}, {user_id}", flush=True)
    for command in MAIN_JOB:
        buildah(*inside, "gillespie-dask", *command.split())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--bootstrap",
        action="store_true",
        help="make a stand-in for the base image from Debian, where no registry can be reached",
    )
    options = parser.parse_args()
    programs = ["buildah", "debootstrap"] if options.bootstrap else ["buildah"]
    require({name: f"Debian's {name}" for name in programs}, root=True)
    clean_up_when_terminated()
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="gillespie-container-") as scratch:
        Path(scratch).chmod(0o711)  # so that a container's user can reach its files
        buildah = Buildah(Path(scratch))
        try:
            if options.bootstrap:
                bootstrap_base_image(buildah, Path(scratch) / "debian")
            pulling = ["--pull-never"] if options.bootstrap else []
            files = ("--file", DOCKERFILE, "--ignorefile", f"{DOCKERFILE}.dockerignore")
            buildah("bud", *pulling, *files, "--tag", IMAGE, REPOSITORY)
            for who in USERS:
                run_main_job(buildah, who)
        finally:
            buildah("rm", "--all", quiet=True)  # which unmounts them
    print(f"The image runs the main job; built and checked in {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()
