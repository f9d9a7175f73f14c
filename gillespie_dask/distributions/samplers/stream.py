"""The two draws that all others are made from. The compiled engine has its own version of each."""

from typing import Protocol


class Stream(Protocol):
    """A source of random numbers."""

    def uniform(self) -> float: ...

    def exponential(self) -> float: ...


def next_uniform(stream: Stream) -> float:
    """Draw a number that is at least 0 and less than 1."""
    return stream.uniform()


def next_exponential(stream: Stream) -> float:
    """Draw an exponential with a mean of 1. It may be 0."""
    return stream.exponential()
