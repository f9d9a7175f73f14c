"""Reads `stop_when` as the passage of a level, to tell what had happened when it ended a path."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from gillespie_dask.analysis.lookup.names import Catalogue
from gillespie_dask.analysis.lookup.outcomes import Outcomes
from gillespie_dask.analysis.passage.forms import Forms, Threshold, forms_behind, operands
from gillespie_dask.errors import InputError, ModelError
from gillespie_dask.expressions.trees import (
    MIRRORED,
    TIME,
    ZERO,
    Call,
    Expr,
    Name,
    Number,
    names_in,
)
from gillespie_dask.model.expansion.binder import Binder
from gillespie_dask.model.network.elementwise import unroll
from gillespie_dask.runs.ensemble.variables import (
    CONTINUOUS_SPECIES,
    MODEL_CHECKSUM,
    STOP_CHECKSUM,
    stop_condition,
)

_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


class _Passage(NamedTuple):
    """The event that a sum of names passes a threshold."""

    terms: Counter[str]
    threshold: Threshold
    signed: frozenset[str] = frozenset()  # the terms that are no species, and so may be negative

    @property
    def is_extinction(self) -> bool:
        """True if the passage is that of a sum of species to zero."""
        return self.threshold == (0, False) and not self.signed

    def implies(self, other: "_Passage") -> bool:
        """Return True if the other passage must have happened once this one has."""
        level, rising = other.threshold
        if self.is_extinction and not rising and level >= 0:
            return other.terms.keys() <= self.terms.keys()
        less, more = (self, other) if rising else (other, self)
        return (
            self.threshold.rising == rising
            and less.threshold.level >= more.threshold.level
            and all(count <= more.terms[name] for name, count in less.terms.items())
            and all(more.terms[name] <= less.terms[name] for name in more.signed)
        )


class Stop:
    """The `stop_when` in a dataset's attributes, used as far as its paths bear it out."""

    def __init__(self, catalogue: Catalogue, outcomes: Outcomes) -> None:
        self.catalogue = catalogue
        self.outcomes = outcomes
        self.text = stop_condition(catalogue.dataset.attrs)

    @cached_property
    def is_shared(self) -> bool:
        """True if every path was run with the `stop_when` in the attributes."""
        return self.outcomes.attributes_hold(STOP_CHECKSUM)

    @cached_property
    def forms(self) -> Forms | None:
        """The forms of the model in the attributes, unless the paths come from other models."""
        is_right = self.text is None or self.outcomes.attributes_hold(
            MODEL_CHECKSUM, stopped_only=not self.is_shared
        )
        return forms_behind(self.catalogue.dataset) if is_right else None

    def is_passage_of(self, names: Iterable[str], threshold: Threshold) -> bool:
        """Return True if every path stops exactly when the sum of these names first passes."""
        return self.is_shared and self._clauses == [[self._passage_of(names, threshold)]]

    def implies_passage_of(self, names: Iterable[str], threshold: Threshold) -> bool:
        """Return True if the sum of these names has passed by the time that a path stops."""
        if not self._applies:
            return False
        wanted = self._passage_of(names, threshold)
        verdicts = {
            any(known.implies(wanted) for known in clause if known) for clause in self._clauses
        }
        if len(verdicts) > 1 and self.outcomes.any_stopped:
            raise InputError(
                f"the results do not tell which part of stop_when={self.text!r} stopped a "
                f"replicate; run the ensemble without the part that you ask about, or with that "
                f"part alone"
            )
        return all(verdicts)

    def emptied(self) -> list[set[str]]:
        """Return the species that are zero, for each way in which a path may have stopped.

        Any part of the condition that is no such zero gives an empty set.
        """
        if not self._applies:
            return []
        return [
            set(known.terms) if known and known.is_extinction else set()
            for clause in self._clauses
            for known in clause
        ]

    def continuous_among(self, names: Sequence[str]) -> list[str]:
        """Return the continuous species in the sum of these flat names."""
        if self.forms is None:
            return [name for name in names if self.catalogue.kind_of(name) == CONTINUOUS_SPECIES]
        network = self.forms.network
        real = network.amounts.difference(network.species)
        return [name for name in self.forms.terms_of(names) if name in real]

    @cached_property
    def _applies(self) -> bool:
        """True if the stopped paths had the `stop_when` in the attributes.

        It is an error if some path was stopped by a condition that is not known.
        """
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

    @cached_property
    def _species(self) -> set[str]:
        return set(self.forms.network.species if self.forms else self.catalogue.labels("counts"))

    @cached_property
    def _clauses(self) -> list[list[_Passage | None]]:
        """The passages that `and` joins in each part of an `or`, with None for other conditions."""
        clauses = []
        for clause in operands(self._condition(), "or"):
            parts = [self._as_passage(part) for part in operands(clause, "and")]
            zeros = [part.terms for part in parts if part and part.is_extinction]
            parts = [part for part in parts if not (part and part.is_extinction)]
            if zeros:  # `E == 0 and I == 0` is `E + I == 0`
                terms = Counter(name for zero in zeros for name in zero.elements())
                parts.append(_Passage(terms, Threshold(0, False)))
            clauses.append(parts)
        return clauses

    def _condition(self) -> Expr:
        """Return the condition in flat names, or zero if it reads what the dataset lacks."""
        known = {*self.catalogue.labels("counts"), *self.catalogue.labels("derived"), TIME.name}
        axes = self.catalogue.axes
        if self.forms:
            network = self.forms.network
            axes = network.axes
            known.update(network.species, network.parameters, network.definitions)
        try:
            condition = Binder(axes, [*known, *axes.arrays]).expression(self.text)
        except ModelError:
            return ZERO
        (condition,) = unroll(condition, None, axes.elements)
        return condition if known.issuperset(names_in(condition)) else ZERO

    def _as_passage(self, condition: Expr, negated: bool = False) -> _Passage | None:
        """Return the passage that a condition is another way to write, if there is one."""
        match condition:
            case Call("not", (inner,)):
                return self._as_passage(inner, not negated)
            case Call(sign, (total, Number(level))) if sign in _NEGATED:
                return self._compared(total, _NEGATED[sign] if negated else sign, level)
            case Call(sign, (Number() as left, right)) if sign in MIRRORED:
                return self._as_passage(Call(MIRRORED[sign], (right, left)), negated)
        return self._compared(condition, "==" if negated else "!=", 0)

    def _compared(self, total: Expr, sign: str, level: float) -> _Passage | None:
        """Return the passage that `total sign level` stands for, or None if it is none."""
        terms = operands(total, "+")
        names = [term.name for term in terms if isinstance(term, Name)]
        if len(names) < len(terms):
            return None
        thresholds = {">=": Threshold(level, True), "<=": Threshold(level, False)}
        if not self._passage_of(names, thresholds[">="]).signed:  # so the sum is a whole number
            thresholds[">"] = Threshold(math.floor(level) + 1, True)
            thresholds["<"] = Threshold(math.ceil(level) - 1, False)
            if level == 0:
                thresholds["=="] = thresholds["<="]
                thresholds["!="] = thresholds[">"]
        return self._passage_of(names, thresholds[sign]) if sign in thresholds else None

    def _passage_of(self, names: Iterable[str], threshold: Threshold) -> _Passage:
        """Return the passage of the names' sum, with a whole level if they are all species."""
        terms = self.forms.terms_of(names) if self.forms else Counter(names)
        level, rising = threshold
        signed = frozenset(name for name in terms if name not in self._species)
        if not signed:
            level = math.ceil(level) if rising else math.floor(level)
        return _Passage(terms, Threshold(level, rising), signed)
