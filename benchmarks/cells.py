"""Cells that each make a molecule at their own rate, with likelihoods from the master equation."""

import numpy as np
import pandas as pd
from scipy import linalg, special, stats

import gillespie_dask as gd

TIMES = np.arange(1, 6)
LOSS = 0.5
SPREAD = 0.4  # of the logarithm of the rates
PRIORS = {"mu": "normal(0.5, 0.5)", "k": f"lognormal(meanlog=mu, sdlog={SPREAD})"}
LOSS_PRIOR = {"g": "uniform(0.25, 1)"}
_COUNTS = np.arange(50)
_LOG_RATES = np.linspace(-2.2, 2.9, 52)
_MUS = np.linspace(-1, 2, 301)


def model_of(cells):
    return gd.Model(
        axes={"cell": cells},
        species={"M[cell]": 0},
        parameters={"k[cell]": 2.0, "g": LOSS},
        reactions={
            "make[cell]": "0 -> M[cell] @ k[cell]",
            "lose[cell]": "M[cell] -> 0 @ g * M[cell]",
        },
        observations={"seen[cell]": "poisson(M[cell] + 0.1)"},
    )


def data_of(cells, seed=0):
    """Reports from cells whose rates are drawn from the prior with mu = 0.7."""
    random = np.random.default_rng(seed)
    rates = random.lognormal(0.7, SPREAD, cells)
    counts = np.zeros(cells, int)
    stay = np.exp(-LOSS)
    rows = []
    for time in TIMES:
        counts = random.binomial(counts, stay) + random.poisson(rates * (1 - stay) / LOSS)
        seen = random.poisson(counts + 0.1)
        rows.append(pd.DataFrame({"time": time, "cell": range(cells), "seen": seen}))
    return pd.concat(rows)


def report_chances(data):
    """The probability of each report given each count, along (time, cell, count)."""
    reports = data.pivot(index="time", columns="cell", values="seen").to_numpy()
    return stats.poisson.pmf(reports[..., None], _COUNTS + 0.1)


def exact_terms(of_reports, k, g=LOSS):
    """The log-likelihood of each cell's data, if all have these rates."""
    generator = np.diag(np.full(len(_COUNTS) - 1, k), 1) + np.diag(g * _COUNTS[1:], -1)
    step = linalg.expm(generator - np.diag(generator.sum(axis=1))).clip(0)
    chances = np.eye(len(_COUNTS))[0]
    for of_report in of_reports:
        chances = chances @ step * of_report
    return np.log(chances.sum(axis=1))


def exact_posterior(data, losses=(LOSS,)):
    """The log evidence, and each name's mean and deviation, under an even prior on `losses`."""
    rates = np.exp(_LOG_RATES)
    of_reports = report_chances(data)
    terms = np.array(
        [[exact_terms(of_reports, k, g) for k in rates] for g in losses]
    )  # (g, k, cell)
    of_rate = stats.norm.pdf(_LOG_RATES, _MUS[:, None], SPREAD) * np.diff(_LOG_RATES)[0]
    moments = [of_rate * rates**power @ np.exp(terms) for power in range(3)]  # (g, mu, cell)
    logs = np.log(moments[0]).sum(axis=2) + stats.norm.logpdf(_MUS, 0.5, 0.5)
    weights = special.softmax(logs)

    def summary(first, second):
        mean, square = (np.tensordot(weights, values, 2) for values in (first, second))
        return mean, np.sqrt(np.maximum(square - mean**2, 0))

    g, mu = np.meshgrid(losses, _MUS, indexing="ij")
    return special.logsumexp(logs) + np.log(np.diff(_MUS)[0] / len(losses)), {
        "mu": summary(mu, mu**2),
        "g": summary(g, g**2),
        "k": summary(moments[1] / moments[0], moments[2] / moments[0]),
    }


def losses_in_prior(count=25):
    """The midpoints of equal parts of LOSS_PRIOR."""
    return 0.25 + 0.75 * (np.arange(count) + 0.5) / count
