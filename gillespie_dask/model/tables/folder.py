"""Decides which files a model may name as tables."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from gillespie_dask.errors import ModelError


class Folder(NamedTuple):
    """Where a model's tables are. A model that someone else wrote can read nothing outside it."""

    path: Path | None  # None for a model that came from no file, and so can name none
    confined: bool = True

    def locate(self, name: str | os.PathLike[str]) -> Path:
        """Return the real path of a table's file. Refuse one that is absent or out of bounds."""
        if re.match(r"\w[\w+.-]+://", str(name)):
            raise ModelError("a table cannot be at a URL; download it to the model's folder")
        if self.path is None:
            raise ModelError("this model has no folder to hold it; give gd.load the model's file")
        if "\0" in str(name):
            raise ModelError("no such file")
        written = name if self.confined else os.path.expanduser(name)
        path = Path(os.path.realpath(self.path / written))
        if self.confined and not path.is_relative_to(os.path.realpath(self.path)):
            raise ModelError("it is outside the model's folder; copy it into or below that folder")
        if not os.path.isfile(path):
            raise ModelError(f"no such file in {path.parent}")
        return path


NO_FOLDER = Folder(None)
ANYWHERE = Folder(Path(), confined=False)  # for the paths in a user's own program or command
