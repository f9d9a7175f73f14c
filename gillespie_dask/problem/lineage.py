"""What a run takes from the runs that led to it, beside their counts and values."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from gillespie_dask.problem.options import Accuracy, Approximation

EARLIER_METHODS = "earlier_methods"  # the attribute of a result that names them
BLOCKS_TEXT = "a filter by block (approximate)"


class Lineage(NamedTuple):
    """What a run inherits from earlier runs. The defaults are for a run that follows no other."""

    # A run's streams depend on when it starts, so a restart by hand repeats no random numbers.
    stream_start: float = 0.0
    # The approximate methods that led to its states, each at its coarsest. One that is no coarser
    # than the run's own method is left out.
    earlier_methods: tuple[Approximation, ...] = ()
    # Whether its parameters are draws from a fit that cannot be trusted.
    untrusted_draws: bool = False
    # Whether its states have swept dims along which the earlier paths were not paired.
    unpaired_states: bool = False
    # Whether its states or its draws go back to a filter that resampled coupled labels by block.
    after_blocks: bool = False
    # Whether it has rounded the continuous species of its states to whole counts.
    rounded_counts: bool = False
    # The period that a row stands for, in a filter's data or in the last to weigh its states.
    data_period: str | None = None

    @property
    def earlier_text(self) -> str:
        """Name the earlier approximate methods. The text is empty if there are none."""
        texts = [earlier.text for earlier in self.earlier_methods]
        text = " and ".join([*texts, BLOCKS_TEXT] if self.after_blocks else texts)
        return f"{text}, rounded to whole counts" if self.rounded_counts else text

    def to_record(self) -> dict[str, Any]:
        """Return JSON data for a store's record, with no key for what has its default."""
        earlier = {method: accuracy.given for method, accuracy in self.earlier_methods}
        fields = self._asdict() | {"earlier_methods": earlier}
        return {key: value for key, value in fields.items() if value}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Read a lineage from a store's record, as `to_record` wrote it."""
        earlier = record.get("earlier_methods", {})
        return cls(
            stream_start=record.get("stream_start", 0.0),
            earlier_methods=tuple(
                Approximation(method, Accuracy.from_record(given))
                for method, given in earlier.items()
            ),
            untrusted_draws=record.get("untrusted_draws", False),
            unpaired_states=record.get("unpaired_states", False),
            after_blocks=record.get("after_blocks", False),
            rounded_counts=record.get("rounded_counts", False),
            data_period=record.get("data_period"),
        )


NO_LINEAGE = Lineage()


def with_earlier(text: str, earlier_text: str) -> str:
    """Add the earlier approximate methods, if there are any, to the description of a run."""
    return f"{text}, after {earlier_text}" if earlier_text else text
