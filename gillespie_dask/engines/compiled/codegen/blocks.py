"""The unit in which the source of the lanes is written."""

from gillespie_dask.expressions.trees import Expr


class Block:
    """Straight-line code that computes each distinct expression once."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.lines: list[str] = []
        self.known: dict[Expr, str] = {}

    def let(self, value: str) -> str:
        name = f"{self.prefix}{len(self.lines)}"
        self.lines.append(f"{name} = {value}")
        return name
