"""`Where`: the rows of a table that a user keeps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.errors import ModelError, brief, suggest
from gillespie_dask.model.schema import listed
from gillespie_dask.model.tables.files import cell_text
from gillespie_dask.model.tables.table import Table


class Choice(NamedTuple):
    """The values that a column must have, or that it must not have."""

    values: tuple[str, ...]
    is_negated: bool

    def keeps(self, texts: list[str], table: Table, place: str) -> NDArray[np.bool_]:
        """Return which texts are kept. A value that is none of them is most likely a slip."""
        present = set(texts)
        for value in self.values:
            if value not in present:
                padded = [text for text in texts if text.lstrip("0") == value]  # YAML reads 01 as 1
                hint = suggest(padded[0] if padded else value, texts)
                raise table.fault(f"'where' names {brief(value)}, which is not in {place}{hint}")
        named = set(self.values)
        return np.array([(text in named) != self.is_negated for text in texts])


@dataclass(frozen=True)
class Where:
    choices: dict[str, Choice]  # by the name of a column

    @staticmethod
    def of(written: Any) -> "Where":
        """Read a mapping from a column to a value, a list of values, or `{"not": either}`."""
        if not isinstance(written, Mapping | None):
            raise ModelError(f"where must map columns to the values to keep, got {brief(written)}")
        choices = {}
        for name, given in (written or {}).items():
            is_negated = isinstance(given, Mapping) and list(given) == ["not"]
            values = listed(given["not"] if is_negated else given)
            if not values or any(isinstance(value, Mapping | list) for value in values):
                raise ModelError(
                    f"where must give {brief(name)} a value, a list of values, or 'not' with "
                    f"either, got {brief(given)}"
                )
            choices[str(name)] = Choice(tuple(map(cell_text, values)), is_negated)
        return Where(choices)

    def without(self, name: str) -> "Where":
        """Return the choices for all other columns."""
        return Where({other: choice for other, choice in self.choices.items() if other != name})

    def only(self, name: str) -> "Where":
        """Return the choice for this column alone, if there is one."""
        return Where({name: self.choices[name]} if name in self.choices else {})

    def mask(self, table: Table, name: str) -> NDArray[np.bool_]:
        """Return which rows the choice for one column keeps."""
        codes, texts = table.distinct([table.column(name)], cell_text)
        return self.choices[name].keeps(texts, table, f"column {brief(name)}").take(codes)

    def applied(self, table: Table) -> Table:
        """Return the rows that every choice keeps."""
        if not self.choices:
            return table
        kept = table.select(np.all([self.mask(table, name) for name in self.choices], axis=0))
        if not len(kept):
            raise table.fault("no row has all that 'where' asks for")
        return kept

    def singles_out(self, table: Table, rows: Any) -> bool:
        """Return True if these rows of an applied table were asked for by a value of their own."""
        for name, choice in self.choices.items():
            if not choice.is_negated and (column := table.find(name)) is not None:
                codes, _ = table.distinct([column])
                if not np.isin(np.delete(codes, rows), codes[rows]).any():
                    return True
        return False
