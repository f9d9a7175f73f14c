"""What `stop_when` says of the moment at which it ended a path, whose state is not recorded."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from gillespie_dask.analysis.lookup.names import Catalogue
from gillespie_dask.analysis.lookup.outcomes import Outcomes, joined_dims
from gillespie_dask.analysis.passage.returns import Forms
from gillespie_dask.errors import InputError, ModelError, StoreError
from gillespie_dask.expressions.trees import TIME, ZERO, Call, Expr, Name, Number, names_in
from gillespie_dask.model.expansion.binder import Binder
from gillespie_dask.model.network.elementwise import unroll
from gillespie_dask.model.network.flat import fits_written_out, written_out
from gillespie_dask.model.network.network import Network, dependency_order
from gillespie_dask.runs.ensemble.records import stored_model
from gillespie_dask.runs.ensemble.variables import MODEL_CHECKSUM, STOP_CHECKSUM, stop_condition

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


class Threshold(NamedTuple):
    level: float
    rising: bool  # passed at or above the level; else at or below it


class _Passage(NamedTuple):
    """A sum of names passes a threshold."""

    terms: Counter[str]
    threshold: Threshold
    signed: frozenset[str] = frozenset()  # the terms that are no species, and so may be negative


class _Clause(NamedTuple):
    """One of the conditions that `or` joins."""

    whole: _Passage | None  # the passage that it is another way to write
    passages: list[_Passage]  # those that have happened when it holds
    emptied: set[str]  # the species that are zero when it holds


class Stop:
    """The `stop_when` in a dataset's attributes, used as far as its paths bear it out."""

    def __init__(self, catalogue: Catalogue, outcomes: Outcomes) -> None:
        self.catalogue, self.outcomes = catalogue, outcomes
        self.text = stop_condition(catalogue.dataset.attrs)

    @cached_property
    def is_shared(self) -> bool:
        return self.outcomes.attributes_hold(STOP_CHECKSUM)

    def is_passage_of(self, names: Iterable[str], threshold: Threshold) -> bool:
        """Return True if every path stops exactly when the sum of these names first passes."""
        if not self.is_shared:
            return False
        wanted = self._rounded(self._terms(map(Name, names)), threshold)
        return [clause.whole for clause in self._clauses] == [wanted]

    def implies_passage_of(self, names: Iterable[str], threshold: Threshold) -> bool:
        """Return True if the sum of these names has passed by the time that a path stops."""
        if not self._applies:
            return False
        wanted = self._rounded(self._terms(map(Name, names)), threshold)
        verdicts = {self._implies(clause, wanted) for clause in self._clauses}
        if len(verdicts) > 1 and self.outcomes.any_stopped:
            raise self._ambiguous()
        return all(verdicts)

    def stays_beyond(self, names: Iterable[str], threshold: Threshold) -> bool:
        """Return True if the sum of these names cannot come back once it has passed."""
        dataset = self.catalogue.dataset
        if MODEL_CHECKSUM in dataset:
            is_one_model = self.outcomes.attributes_hold(MODEL_CHECKSUM)
        else:  # replicates are pooled as those of one model, but another dim may compare models
            is_one_model = not joined_dims(dataset)
        if not is_one_model or self._forms is None:
            return False
        terms = self._terms(map(Name, names))
        return self._forms.stays_beyond(terms, threshold.level, rising=threshold.rising)

    def is_absorption(self) -> bool:
        """Whether the stopped paths were absorbed at their stop. If not, they are censored."""
        if not self.outcomes.any_stopped or not self._applies:
            return False
        if not any(clause.emptied for clause in self._clauses):
            return False
        if not all(clause.emptied for clause in self._clauses):
            raise self._ambiguous()
        forms = self._forms
        if forms and all(c.whole and forms.is_silent(c.emptied) for c in self._clauses):
            return True
        raise InputError(
            f"the replicates were stopped at {self.text!r}, and the dataset does not show that no "
            f"reaction could fire after that; first_passage() gives the probability of that stop"
        )

    @cached_property
    def _applies(self) -> bool:
        if self.is_shared or self.outcomes.attributes_hold(STOP_CHECKSUM, stopped_only=True):
            return True
        if not self.outcomes.any_stopped:
            return False
        if STOP_CHECKSUM not in self.catalogue.dataset:
            raise InputError(
                f"some replicates were stopped, and without {STOP_CHECKSUM!r} the dataset does not "
                f"show by which stop_when. Open the store with gd.open and keep that variable, or "
                f"call first_passage() with no names"
            )
        raise InputError(
            "the dataset joins ensembles that differ in stop_when, and its attributes tell of one "
            "at most; analyse each ensemble before the concat, and join the results"
        )

    def _ambiguous(self) -> InputError:
        return InputError(
            f"the results do not tell which part of stop_when={self.text!r} stopped a replicate; "
            f"run the ensemble without the part that you ask about, or with that part alone"
        )

    @cached_property
    def _model(self) -> Network | None:
        """None if the attributes lack it, it has callables, or the paths come from several."""
        if "model" not in self.catalogue.dataset.attrs:
            return None
        if self.text is not None and not self.outcomes.attributes_hold(
            MODEL_CHECKSUM, stopped_only=not self.is_shared
        ):
            return None
        try:
            model = stored_model(json.loads(self.catalogue.dataset.attrs["model"]), {}, None)
        except StoreError:
            return None
        return written_out(model.network) if fits_written_out(model.network) else None

    @cached_property
    def _forms(self) -> Forms | None:
        return Forms(self._model, self._inputs) if self._model else None

    @cached_property
    def _inputs(self) -> set[str]:
        """The names that the run was given, which may take the place of a definition."""
        record = json.loads(self.catalogue.dataset.attrs.get("ensemble", "{}"))
        return set(record.get("inputs", ()))

    @cached_property
    def _species(self) -> set[str]:
        return set(self._model.species if self._model else self.catalogue.labels("counts"))

    @cached_property
    def _condition(self) -> Expr:
        known = {*self.catalogue.labels("counts"), *self.catalogue.labels("derived"), TIME.name}
        axes = self._model.axes if self._model else self.catalogue.axes
        if self._model:
            known.update(self._model.species, self._model.parameters, self._model.definitions)
        try:
            condition = Binder(axes, [*known, *axes.arrays]).expression(self.text)
        except ModelError:
            return ZERO
        # Nothing follows from a condition on what is not recorded.
        (condition,) = unroll(condition, None, axes.elements)
        return condition if known.issuperset(names_in(condition)) else ZERO

    @cached_property
    def _sums(self) -> dict[str, Counter[str]]:
        """The terms of each definition that is a plain sum."""
        sums: dict[str, Counter[str]] = {}
        for name, formula in _definitions(self._model) if self._model else ():
            is_replaced = name in self._inputs or name.partition("[")[0] in self._inputs
            if not is_replaced and all(isinstance(term, Name) for term in _parts(formula, "+")):
                sums[name] = _expanded(_parts(formula, "+"), sums)
        return sums

    def _terms(self, names: Iterable[Expr]) -> Counter[str]:
        return _expanded(names, self._sums)

    def _rounded(self, terms: Counter[str], threshold: Threshold) -> _Passage:
        level, rising = threshold
        signed = frozenset(name for name in terms if name not in self._species)
        if not signed:
            level = math.ceil(level) if rising else math.floor(level)
        return _Passage(terms, Threshold(level, rising), signed)

    def _passage(self, condition: Expr, negated: bool = False) -> _Passage | None:
        """The passage that the condition is another way to write, if there is one."""
        match condition:
            case Call("not", (inner,)):
                return self._passage(inner, not negated)
            case Call("and", parts) if not negated:
                passages = [self._passage(part) for part in parts]
                zeros = [p.terms for p in passages if p and self._is_extinction(p)]
                if len(zeros) < len(parts):
                    return None
                terms = Counter(name for own in zeros for name in own.elements())
                return _Passage(terms, Threshold(0, False))
            case Call(sign, (left, Number(level))) if sign in _NEGATED:
                return self._compared(left, _NEGATED[sign] if negated else sign, level)
            case Call(sign, (Number() as left, right)) if sign in _MIRRORED:
                return self._passage(Call(_MIRRORED[sign], (right, left)), negated)
        return self._compared(condition, "==" if negated else "!=", 0)

    def _compared(self, total: Expr, sign: str, level: float) -> _Passage | None:
        if not all(isinstance(term, Name) for term in _parts(total, "+")):
            return None
        terms = self._terms(_parts(total, "+"))
        same = {">=": Threshold(level, True), "<=": Threshold(level, False)}
        if terms.keys() <= self._species:
            same[">"] = Threshold(math.floor(level) + 1, True)
            same["<"] = Threshold(math.ceil(level) - 1, False)
            same |= {"==": same["<="], "!=": same[">"]} if level == 0 else {}
        return self._rounded(terms, same[sign]) if sign in same else None

    def _is_extinction(self, passage: _Passage) -> bool:
        return passage.threshold == (0, False) and not passage.signed

    @cached_property
    def _clauses(self) -> list[_Clause]:
        clauses = []
        for condition in _parts(self._condition, "or"):
            passages = [*filter(None, map(self._passage, _parts(condition, "and")))]
            emptied = {name for p in passages if self._is_extinction(p) for name in p.terms}
            clauses.append(_Clause(self._passage(condition), passages, emptied))
        return clauses

    def _implies(self, clause: _Clause, wanted: _Passage) -> bool:
        """It costs the terms of `wanted` alone, since it is asked for each node of a network."""
        level, rising = wanted.threshold
        if not rising and level >= 0 and wanted.terms.keys() <= clause.emptied:
            return True
        for known in clause.passages:
            less, more = (known, wanted) if rising else (wanted, known)
            if (
                known.threshold.rising == rising
                and less.threshold.level >= more.threshold.level
                and all(count <= more.terms[name] for name, count in less.terms.items())
                and all(more.terms[name] <= less.terms[name] for name in more.signed)
            ):
                return True
        return False


def _parts(expr: Expr, op: str) -> list[Expr]:
    if isinstance(expr, Call) and expr.op == op:
        return [part for arg in expr.args for part in _parts(arg, op)]
    return [expr]


def _expanded(names: Iterable[Expr], sums: Mapping[str, Counter[str]]) -> Counter[str]:
    terms: Counter[str] = Counter()
    for term in names:
        if isinstance(term, Name):
            terms.update(sums.get(term.name, [term.name]))
    return terms


def _definitions(model: Network) -> list[tuple[str, Expr]]:
    """Each comes after those that it reads."""
    reads = {name: names_in(formula) for name, formula in model.definitions.items()}
    return [(name, model.definitions[name]) for name in dependency_order(reads)]
