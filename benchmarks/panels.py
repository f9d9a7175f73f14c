"""Filters and fits of many cells or towns: `python -m benchmarks.panels PART`.

Times are CPU time with warm kernels, and a ratio's two sides come from one run. The parts `towns`
and `coupled` read `towns/` in GILLESPIE_DASK_DATA.
"""

import argparse
import warnings
from contextlib import chdir
from functools import partial

import numpy as np
import pandas as pd
import yaml

import gillespie_dask as gd
from benchmarks import cells
from benchmarks.approximate import DATA, header, row
from benchmarks.speed.measure import timed

_STEPS = {"t_start": -2, "method": "binomial", "dt": 1, "record": [], "seed": 1}


def filters(size: int = 100) -> None:
    """SIZE cells as one filter, as separate ones, and with every particle weighed by them all."""
    data = cells.data_of(size)
    model = cells.model_of(size)
    options = {"particles": 1000, "replicates": 10, "record": []}
    # A coupling that is too weak ever to fire makes the filter treat the cells as one.
    leak = {"leak[cell]": "0 -> M[cell] @ 1e-30 * sum(M)"}
    coupled = gd.Model(**model.to_dict() | {"reactions": model.to_dict()["reactions"] | leak})
    single = cells.model_of(1)

    def separately(**options):
        by_cell = (
            gd.Filter(single, rows.assign(cell=0), seed=cell, **options)
            for cell, rows in data.groupby("cell")
        )
        return sum(each.run(workers=1).log_likelihood.to_numpy() for each in by_cell)

    def together(model, **options):
        return gd.Filter(model, data, seed=1, **options).run(workers=1).log_likelihood.to_numpy()

    ways = {
        "one filter": partial(together, model),
        "separate filters": separately,
        "coupled in form, by block": partial(together, coupled, blocks="cell"),
        "coupled in form": partial(together, coupled),
    }
    header("way", "log-likelihood", "its deviation", "seconds")
    row(
        "the master equation",
        f"{cells.exact_terms(cells.report_chances(data), 2.0).sum():.1f}",
        "",
        "",
    )
    for name, way in ways.items():
        way(**options | {"particles": 2, "replicates": 1})
        seconds, found = timed(partial(way, **options))
        row(name, f"{found.mean():.1f}", f"{found.std(ddof=1):.1f}", f"{seconds / 10:.2f}")


def _towns_model(only: str | None = None, coupling: float = 0) -> gd.Model:
    """The model of all ten towns or of one, in which a share of all cases visits each town."""
    sections = yaml.safe_load((DATA / "towns/towns.yaml").read_text())
    for entry in (*sections["axes"].values(), *sections["parameters"].values()):
        if only and isinstance(entry, dict):
            entry["where"] = {"town": only}
    if coupling:
        sections["definitions"]["visits"] = f"{coupling} * sum(I) / sum(population)"
        rate = sections["reactions"]["infection[town]"]
        visiting = "+ iota[town] + visits * population[town]"
        sections["reactions"]["infection[town]"] = rate.replace("+ iota[town]", visiting)
    with chdir(DATA / "towns"):
        return gd.Model(**sections)


def _towns_data() -> pd.DataFrame:
    wide = pd.read_csv(DATA / "towns/cases.csv")
    return wide.melt("date", var_name="town", value_name="cases")


def _timed_filter(model: gd.Model, data: pd.DataFrame, particles: int, **options):
    gd.Filter(model, data, particles=2, **_STEPS | options).run(workers=1)
    return timed(
        lambda: gd.Filter(model, data, particles=particles, **_STEPS | options).run(workers=1)
    )


def towns(size: int = 2000) -> None:
    """Measles in ten towns with SIZE particles, as one filter and as ten."""
    data = _towns_data()
    header("way", "log-likelihood", "seconds")
    seconds, whole = _timed_filter(_towns_model(), data, size)
    row("one filter", f"{whole.log_likelihood.item():.1f}", f"{seconds:.1f}")
    apart = [_timed_filter(_towns_model(town), rows, size) for town, rows in data.groupby("town")]
    total = sum(result.log_likelihood.item() for _, result in apart)
    row("ten filters", f"{total:.1f}", f"{sum(seconds for seconds, _ in apart):.1f}")
    more = gd.Filter(_towns_model(), data, particles=size, replicates=range(1, 4), **_STEPS).run()
    four = np.append(whole.log_likelihood, more.log_likelihood)
    row("one filter, four times", f"{four.mean():.1f}, deviation {four.std(ddof=1):.1f}", "")


def coupled(size: int = 2000) -> None:
    """The same towns with visits between them, by block and as a whole."""
    model = _towns_model(coupling=1e-3)
    header("way", "log-likelihood", "seconds")
    for name, blocks in (("by block", "town"), ("as a whole", None)):
        seconds, result = _timed_filter(model, _towns_data(), size, blocks=blocks)
        row(name, f"{result.log_likelihood.item():.1f}", f"{seconds:.1f}")


def _fits(sizes: list[int], shares_loss: bool) -> None:
    priors = cells.PRIORS | cells.LOSS_PRIOR if shares_loss else cells.PRIORS
    columns = "error of the means", "ratio of the deviations", "log evidence", "exact", "trusted"
    header("cells", "seconds", "rounds", *columns)
    for size in sizes:
        data = cells.data_of(size)
        filters = gd.Filter(cells.model_of(size), data, particles=30)
        filters.log_likelihood()
        seconds, found = timed(partial(gd.Fit(filters, priors, draws=200, seed=1).run, workers=1))
        evidence, exact = cells.exact_posterior(
            data, cells.losses_in_prior() if shares_loss else (cells.LOSS,)
        )
        errors, ratios = [], []
        for name, draws in found.data_vars.items():
            mean, deviation = exact[name]
            error = (draws.mean(["chain", "draw"]).to_numpy() - mean) / deviation
            errors.append(f"{name} {np.sqrt(np.mean(error**2)):.2f}")
            ratios.append(
                f"{name} {np.mean(draws.std(['chain', 'draw']).to_numpy() / deviation):.2f}"
            )
        figures = ", ".join(errors), ", ".join(ratios), f"{found.log_evidence.mean():.1f}"
        rounds = f"{found.rounds.mean():.0f}"
        row(str(size), f"{seconds:.1f}", rounds, *figures, f"{evidence:.1f}", found.trusted)


def fits(size: int = 100) -> None:
    """Fits of 10 to SIZE cells, each with its own rate under a prior whose mean is fitted too."""
    _fits([10, round((10 * size) ** 0.5), size], shares_loss=False)


def shared(size: int = 32) -> None:
    """The same with 10 and SIZE cells, and a rate of loss that all of them read."""
    _fits([10, size], shares_loss=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = parser.add_subparsers(required=True)
    for part in (filters, towns, coupled, fits, shared):
        own = parts.add_parser(part.__name__, help=part.__doc__)
        own.add_argument("--size", type=int, default=argparse.SUPPRESS)
        own.set_defaults(part=part)
    options = vars(parser.parse_args())
    warnings.filterwarnings("ignore", "this (filter|fit) cannot be trusted")
    options.pop("part")(**options)


if __name__ == "__main__":
    main()
