"""A script that translates Antimony to SBML. It runs as a process, since the library can crash.

Its argument is the folder that holds the library. It reads a JSON list of texts, and writes for
each the SBML and the library's error, of which one is empty.
"""

import importlib
import json
import sys
from typing import Any


def translate(antimony: Any, text: str) -> tuple[str, str]:
    """Return a text's SBML and the library's error, of which one is empty."""
    antimony.clearPreviousLoads()
    if antimony.loadAntimonyString(text) < 0:
        return "", antimony.getLastError()
    # The export that keeps the submodels apart drops what is set on them from outside.
    sbml = antimony.getSBMLString(antimony.getMainModuleName())
    return (sbml, "") if sbml else ("", antimony.getLastError())


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    library = importlib.import_module("antimony")
    answers = [translate(library, text) for text in json.load(sys.stdin)]
    print("\n" + json.dumps(answers))  # on a line of its own, whatever the library has printed
