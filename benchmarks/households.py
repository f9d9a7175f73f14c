"""Outbreaks in households, whose final sizes have a closed form. Tests use them too."""

from fractions import Fraction
from math import comb, log

import numpy as np
import pandas as pd

import gillespie_dask as gd

HOUSEHOLD = gd.Model(
    species={"S": 3, "I": 1, "R": 0},
    parameters={"beta": 0.3},
    reactions={"infection": "S -> I @ beta * S * I", "recovery": "I -> R @ I"},
    observations={"cases": "binomial(R, 1)"},
)


def final_size_chances(susceptible: int, beta: float) -> list[Fraction]:
    """The chance that so many are infected by one case, from Ball's triangular equations.

    They cancel badly in floats, so they are solved in fractions.
    """
    chances: list[Fraction] = []
    for size in range(susceptible + 1):
        escape = 1 / (1 + Fraction(beta) * (susceptible - size))
        earlier = sum(
            comb(susceptible - k, size - k) * chance / escape ** (k + 1)
            for k, chance in enumerate(chances)
        )
        chances.append((comb(susceptible, size) - earlier) * escape ** (size + 1))
    return chances


def households(count: int = 500, beta: float = 0.3) -> pd.DataFrame:
    """Households of two to seven, with their susceptible members and all their cases."""
    random = np.random.default_rng(1)
    sizes = random.integers(1, 7, count).tolist()
    chances = {size: np.array(final_size_chances(size, beta), float) for size in set(sizes)}
    cases = [1 + random.choice(size + 1, p=chances[size]) for size in sizes]
    return pd.DataFrame({"S": sizes, "cases": cases})


def final_size_log_likelihood(data: pd.DataFrame, beta: float) -> float:
    counts = data.value_counts(["S", "cases"])
    return sum(
        count * log(final_size_chances(int(size), beta)[cases - 1])
        for (size, cases), count in counts.items()
    )
