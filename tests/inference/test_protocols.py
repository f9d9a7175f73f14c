"""A likelihood that is no filter, and an estimator that is no sampler, go with all the others."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from test_fit import errors, interrupt_in_round_3, still

import gillespie_dask as gd
from gillespie_dask.errors import InputError, StoreError
from gillespie_dask.inference.estimators.rounds import finish_searches
from gillespie_dask.inference.estimators.store import SavedStates
from gillespie_dask.inference.likelihoods.kinds import KINDS
from gillespie_dask.inference.likelihoods.lookup import as_likelihood
from gillespie_dask.inference.likelihoods.protocol import Finding, Rows, Wording, Work
from gillespie_dask.runs.ensemble.records import root_seed, seed_record, seed_text
from gillespie_dask.runs.verdict import UntrustedFitWarning
from gillespie_dask.scheduling.job import Batching, Outline
from gillespie_dask.scheduling.threads import Threads
from gillespie_dask.storage.locations import files_at
from gillespie_dask.storage.manifest import Definition, read_manifest

NAMES = gd.Model(species={"X": 0}, parameters={"a": 0}, reactions={"never": "X -> 0 @ X"})
PRIOR = {"a": "normal(0, 1)"}


@dataclass(frozen=True)
class Reading:
    """The likelihood of one reading of `a`, with a normal error of 1."""

    kind: ClassVar = "reading"
    models: ClassVar = (NAMES,)
    has_given_seed: ClassVar = False
    work: ClassVar = Work()
    effort: ClassVar = 0
    unit_labels: ClassVar = ()
    findings: ClassVar = {"residual": Finding(np.dtype(float), {})}
    value: float
    seed: Any = None

    def _likelihood(self):
        return self

    def with_seed(self, seed):
        return replace(self, seed=seed)

    def check_tried(self, names):
        pass

    def can_run(self, values):
        return np.ones(len(values["a"]), bool)

    def job(self, rows, engine):
        return ReadingJob(self.value, rows)

    def for_scouting(self):
        return self

    def examine(self, rows, engine, checkpoint):
        return {"residual": self.value - rows.values["a"].mean()}

    @staticmethod
    def doubts(results, dim):
        if abs(results["residual"]).max(dim) > 2:
            yield "The reading is an outlier. Take it again"

    @staticmethod
    def wording(attrs):
        return Wording("a formula")

    def card_rows(self, tried):
        return {"reading": [str(self.value)]}

    def attributes(self, record_name, made_with):
        return {record_name: json.dumps(self.value)}

    def definition(self, engine):
        options = {"value": self.value, "seed": seed_record(self.seed)}
        return Definition(1, options, {}, {}, {"versions": {}, "engine": "numpy"})

    @classmethod
    def stored(cls, held, models):
        return cls(held.options["value"], root_seed(**held.options["seed"]))

    @staticmethod
    def outline(options):
        return Outline([], "a formula", seed_text(options["seed"]), 0)

    def with_defaults_from(self, held):
        return self

    def differences(self, held):
        if held.value != self.value:
            yield "the reading"


@dataclass
class ReadingJob:
    batching: ClassVar = Batching()
    value: float
    rows: Rows

    @property
    def sizes(self):
        return (len(self.rows.ids),)

    def empty(self, rows):
        return {"log_likelihood": np.empty(rows)}

    def compute(self, positions, out, checkpoint):
        tried = self.rows.values["a"][positions[0], 0]
        out["log_likelihood"][:] = stats.norm.logpdf(self.value, tried)

    def pilot(self, positions, checkpoint):
        pass

    def probe(self):
        return lambda: None


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(KINDS, Reading.kind, Reading)


def filter_of(value):
    data = {"time": [1], "y": [value]}
    return still(data, parameters={"a": 0}, observations={"y": "normal(a, 1)"})


@pytest.mark.parametrize("readings", [[1.0], [1.0, 2.0]], ids=["alone", "beside a filter"])
def test_a_fit_takes_a_new_likelihood(readings):
    parts = [Reading(readings[0]), *map(filter_of, readings[1:])]
    posterior = gd.Fit(parts, PRIOR, draws=200, chains=10, seed=1).run(workers=1)
    count = len(readings)
    evidence = stats.multivariate_normal(cov=np.eye(count) + 1).pdf(readings)
    assert errors(posterior.a.mean("draw"), sum(readings) / (count + 1)) < 4.5
    assert errors(posterior.a.var("draw", ddof=1), 1 / (count + 1)) < 4.5
    assert errors(np.exp(posterior.log_evidence), evidence) < 4.5
    assert posterior.trusted == "yes"
    assert "a formula" in repr(posterior.gillespie)
    with pytest.raises(InputError, match="come from a filter, and .* of the kind 'reading'"):
        posterior.gillespie.states(part=0)


def test_a_new_likelihood_is_stored_and_judged(tmp_path, monkeypatch):
    fit = gd.Fit(Reading(6.0), PRIOR, draws=40, seed=1)
    assert "reading" in repr(fit)
    interrupt_in_round_3(fit, tmp_path)
    with pytest.warns(UntrustedFitWarning, match="The reading is an outlier"):
        xr.testing.assert_equal(gd.resume(tmp_path), fit.run(workers=1))
    assert gd.verify(tmp_path).faults == ()
    with pytest.raises(StoreError, match="differs in the reading"):
        gd.Fit(Reading(5.0), PRIOR, draws=40, seed=1).run(tmp_path)
    monkeypatch.delitem(KINDS, Reading.kind)
    with pytest.raises(StoreError, match="likelihood of the kind 'reading'"):
        gd.resume(tmp_path)


@dataclass
class Bracket:
    number: int
    round: int
    centre: float
    width: float

    def to_bytes(self):
        return json.dumps(asdict(self)).encode()


@dataclass
class Zoom:
    """Finds a maximum over `a`, by halving a bracket around the best of five points."""

    searches: ClassVar = "brackets"
    likelihood: Any
    most_rounds: float = np.inf
    told: int = 0

    def first_states(self, numbers, evaluate):
        return [Bracket(number, 0, 0.0, 8.0 * (number + 1)) for number in numbers]

    def restore(self, saved):
        return Bracket(**json.loads(saved))

    def ask(self, state):
        if state.width < 1e-3:
            return None
        points = state.centre + state.width * np.linspace(-1, 1, 5)
        return Rows({"a": points[:, None]}, 5 * state.round + np.arange(5))

    def tell(self, state, results):
        if state.round == self.most_rounds:
            raise KeyboardInterrupt
        state.centre = self.ask(state).values["a"][results["log_likelihood"].argmax(), 0]
        state.width /= 2
        state.round += 1
        self.told += 1

    def progress(self, states):
        return f"round {states[0].round}"

    def explain(self, rows, error):
        return error


def zoom(estimator, store=None, threads=1):
    return finish_searches(estimator, [0, 1], "auto", store, Threads(threads), progress=False)


@pytest.mark.parametrize(
    "given",
    [lambda: Reading(1.3), lambda: filter_of(1.3), lambda: [Reading(0.6), filter_of(2.0)]],
    ids=["toy", "filter", "sum"],
)
def test_a_new_estimator_takes_any_likelihood(given):
    states = zoom(Zoom(as_likelihood(given())))
    assert [state.centre for state in states] == pytest.approx([1.3, 1.3], abs=1e-3)
    assert [state.round for state in states] == [13, 14]


def test_a_new_estimator_goes_on_from_its_saved_states(tmp_path):
    gd.Ensemble(NAMES, times=[1], replicates=1).run(tmp_path, engine="numpy")  # any store will do
    files = files_at(tmp_path)
    store = SavedStates(files, read_manifest(files).uuid)
    stopped = Zoom(Reading(1.3), most_rounds=4)
    with pytest.raises(KeyboardInterrupt):
        zoom(stopped, store)
    assert stopped.told >= 4
    resumed = Zoom(Reading(1.3))
    assert zoom(resumed, store, threads=2) == zoom(Zoom(Reading(1.3)))
    assert resumed.told == 13 + 14 - stopped.told
