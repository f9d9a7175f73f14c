"""What the user decides about an imported model, where its file leaves it open."""

import numbers
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field

from gillespie_dask.errors import InputError, InputTypeError, brief


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """The keywords of `load`, which describes them."""

    molecules_per_unit: float | None = None
    round_to_zero: bool = False
    split: Mapping[str, bool] = field(default_factory=dict)
    ignore_sizes: bool | None = None

    def __post_init__(self) -> None:
        if self.molecules_per_unit is not None:
            _check_scale(self.molecules_per_unit)
        _check_flag(self.round_to_zero, "round_to_zero")
        if self.ignore_sizes is not None:
            _check_flag(self.ignore_sizes, "ignore_sizes")
        if not isinstance(self.split, Mapping):
            raise InputTypeError(
                f"split must map reactions to True or False, got {brief(self.split)}"
            )
        for reaction, choice in self.split.items():
            _check_flag(choice, f"split[{brief(reaction)}]")

    def given(self) -> list[str]:
        """Return the names of the keywords that are not at their defaults."""
        defaults = vars(ImportOptions())
        return [name for name, value in vars(self).items() if value != defaults[name]]


def _check_scale(value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputTypeError(f"molecules_per_unit must be a number, got {brief(value)}")
    if value <= 0 or not value <= sys.float_info.max:
        raise InputError(f"molecules_per_unit must be positive and finite, got {brief(value)}")


def _check_flag(value: object, what: str) -> None:
    if not isinstance(value, bool):
        raise InputTypeError(f"{what} must be True or False, got {brief(value)}")
