"""What the importers' tests share: the published files, and a look inside a model."""

import os
from pathlib import Path

import numpy as np
import pytest

from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.expressions.trees import is_hidden
from gillespie_dask.model.network.flat import written_out


def published(relative):
    folder = os.environ.get("GILLESPIE_DASK_DATA")
    if not folder:
        pytest.skip("set GILLESPIE_DASK_DATA to the folder of published models")
    return Path(folder) / relative


class _Values(dict):
    def __missing__(self, name):
        return evaluate(self.definitions[name], self)


def value(model, formula, **changes):
    """A tree's value at the start, with some names changed."""
    given = {"time": 0, **model.species, **model.variables, **model.parameters, **changes}
    values = _Values({name: np.float64(number) for name, number in given.items()})
    values.definitions = written_out(model.network).definitions
    with np.errstate(all="ignore"):
        return float(evaluate(formula, values))


def rates(model, **changes):
    reactions = written_out(model.network).reactions.items()
    shown = {name: reaction for name, reaction in reactions if not is_hidden(name)}
    return {name: value(model, r.propensity, **changes) for name, r in shown.items()}


def slopes(model, **changes):
    """Each variable's rate of change."""
    reactions = written_out(model.network).reactions.items()
    hidden = [reaction for name, reaction in reactions if is_hidden(name)]
    return {v.name: value(model, r.propensity, **changes) for r in hidden for v in r.products}


def changes(model):
    reactions = written_out(model.network).reactions.items()
    return {name: {s.name: n for s, n in reaction.changes.items()} for name, reaction in reactions}


def assignments(model, event):
    return {a.target.name: a.value for a in model.network.assignments_of[event].values()}
