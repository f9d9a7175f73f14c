"""The list of rows, and the models that they share."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import gillespie_dask as gd

Work = Callable[[], Any]
Pair = tuple[Work, Work]  # the feature, and what it is measured against
DAYS = 60
DAILY = range(DAYS + 1)


class Row(NamedTuple):
    prepare: Callable[[int], Pair]  # is given a size, and is not timed
    size: int  # the small one
    unit: str
    against: str


ROWS: dict[str, Row] = {}
_store_numbers = itertools.count()


def add_row(name: str, prepare: Callable[[int], Pair], size: int, unit: str, against: str) -> None:
    """Add a row to the group that is named after the module of `prepare`."""
    group = getattr(prepare, "func", prepare).__module__.rpartition(".")[2]
    ROWS[f"{group}.{name}"] = Row(prepare, size, unit, against)


def row(size: int, unit: str, against: str) -> Callable[[Any], Any]:
    """Make a function into a row of its name."""

    def add(prepare: Any) -> Any:
        add_row(prepare.__name__, prepare, size, unit, against)
        return prepare

    return add


def new_store() -> str:
    return f"store{next(_store_numbers)}.zarr"


def merged(sections: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Return a model's sections with these entries added or replaced."""
    return sections | {
        name: sections[name] | entries if name in sections else entries
        for name, entries in changes.items()
    }


def village(**changes: Any) -> gd.Model:
    """Return an endemic SIRS of 2,000 people, which has about 5,000 events in DAYS."""
    sections = {
        "species": {"S": 800, "I": 200, "R": 1000},
        "parameters": {"beta": 0.35, "gamma": 0.14, "omega": 0.028, "rho": 0.4},
        "reactions": {
            "infection": "S -> I @ beta * S * I / 2000",
            "recovery": "I -> R @ gamma * I",
            "waning": "R -> S @ omega * R",
        },
    }
    return gd.Model(**merged(sections, changes))


def district_sections(places: int, **changes: Any) -> dict[str, Any]:
    """Return the sections of a model with a tenth of a village in each place."""
    sections = {
        "axes": {"place": [f"p{number}" for number in range(places)]},
        "species": {"S[place]": 80, "I[place]": 20, "R[place]": 100},
        "parameters": {"beta": 0.35, "gamma": 0.14, "omega": 0.028, "rho": 0.4},
        "reactions": {
            "infection[place]": "S[place] -> I[place] @ beta * S[place] * I[place] / 200",
            "recovery[place]": "I[place] -> R[place] @ gamma * I[place]",
            "waning[place]": "R[place] -> S[place] @ omega * R[place]",
        },
    }
    return merged(sections, changes)


def district(places: int, **changes: Any) -> gd.Model:
    return gd.Model(**district_sections(places, **changes))


def running(model: gd.Model, replicates: Any, **options: Any) -> Work:
    """Return work that sets an ensemble up and runs it in memory."""
    options = {"times": DAILY, "replicates": replicates, "seed": 1} | options
    return lambda: gd.Ensemble(model, **options).run(workers=1, progress=False)


def daily_cases(days: int) -> pd.DataFrame:
    """Return reports of a village's infections, as its equilibrium would give them."""
    cases = np.random.default_rng(1).poisson(11, days)
    return pd.DataFrame({"time": np.arange(1, days + 1), "cases": cases})
