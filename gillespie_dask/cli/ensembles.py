"""The options that define an ensemble, some of which also define a filter or a fit."""

from typing import TYPE_CHECKING, Any

import click

from gillespie_dask.cli.options import (
    continuous_names,
    count,
    in_order,
    listed_names,
    number_or_date,
    pairs,
)
from gillespie_dask.cli.timing import output_times, time_of, time_options
from gillespie_dask.model.expansion.names import resolve_name
from gillespie_dask.model.model import Model
from gillespie_dask.problem.inputs.input_values import takes_initial
from gillespie_dask.problem.inputs.posteriors import by_fitted_name, fits_behind
from gillespie_dask.problem.options import MAX_INTERVAL_EVENTS, MEAN_FIELD, Accuracy, Approximation
from gillespie_dask.runs.ensemble.inheriting import data_period_of, inherited_method
from gillespie_dask.stores.open import open_store

if TYPE_CHECKING:
    import xarray as xr

fixed_input_options = in_order(
    click.option(
        "--seed",
        type=int,
        help="The seed of the random numbers.  [default: the store's, or else a new one]",
    ),
    click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="NAME=VALUE",
        callback=pairs,
        help="Set a parameter, an initial count or a variable's initial value.",
    ),
    click.option(
        "--max-interval-events",
        metavar="N",
        default=str(MAX_INTERVAL_EVENTS),
        callback=count,
        help="Fail if a path has more reactions than this between two output times.",
    ),
)
input_options = in_order(
    fixed_input_options,
    click.option(
        "--sweep",
        multiple=True,
        metavar="NAME=A,B,...",
        callback=pairs,
        help="Try each of these values of a parameter, a species or a variable.",
    ),
    click.option(
        "--draws", metavar="FILE", help="A CSV file with a row of inputs for each replicate."
    ),
    click.option(
        "--posterior",
        metavar="STORE",
        help="Give the replicates this fit's draws, in turn. Without --method, the run keeps the "
        "fit's method if that was approximate.",
    ),
    click.option(
        "--best",
        metavar="STORE",
        help="Use the best values of this maximum. Without --method, the run keeps the search's "
        "method if that was approximate, but not the mean field, which has only one path.",
    ),
    click.option(
        "--record",
        multiple=True,
        metavar="NAME",
        help="Keep this species, variable, reaction, event, definition, parameter or observation.",
    ),
)
start_options = in_order(
    click.option(
        "--start", metavar="STORE", help="Go on from the states of an ensemble, filter or fit."
    ),
    click.option(
        "--part",
        type=int,
        help="If --start is a fit to several likelihoods, which to use, counted from 0.",
    ),
)
# All but `--replicates` and the method's, which each command words for itself.
ensemble_options = in_order(
    time_options,
    start_options,
    input_options,
    click.option(
        "--peak",
        "peaks",
        multiple=True,
        metavar="NAME",
        help="Keep the maximum of this name, and when it was first reached.",
    ),
    click.option("--stop-when", metavar="CONDITION", help="End a replicate once this holds."),
    click.option(
        "--max-events",
        metavar="N",
        callback=count,
        help="End a replicate after this many reactions.",
    ),
)


def _input_keywords(
    model: Model, options: dict[str, Any], start: Any, storage_options: dict[str, Any]
) -> dict[str, Any]:
    """Return the keywords that `Ensemble` and `Filter` share, and take them out of `options`.

    `start` has the states that the run goes on from, or is None.
    """
    calendar = model.network.calendar
    t_start = options.pop("t_start")
    values: dict[str, Any] = {
        name: number_or_date(text, f"--set {name}", calendar)
        for name, text in options.pop("settings").items()
    }
    path = options.pop("draws", None)
    if path is not None:
        from gillespie_dask.cli.draws import read_draws  # imports pandas

        ids, draws = read_draws(path, model.network)
        if given_twice := values.keys() & draws.keys():
            raise click.UsageError(f"{min(given_twice)} is given by both --set and --draws")
        values |= draws
        if options["replicates"] is None and options.get("start") is None:
            options["replicates"] = ids
    counts = {name: value for name, value in values.items() if _takes_initial(model, name)}
    parameters = {name: value for name, value in values.items() if name not in counts}
    fit_store = options.pop("posterior", None)
    if fit_store is not None:
        fitted = _fitted_values(fit_store, options["part"], model, storage_options)
        parameters = fitted | parameters
    sweep = {
        name: [number_or_date(item, f"--sweep {name}", calendar) for item in text.split(",")]
        for name, text in options.pop("sweep", {}).items()
    }
    passed_on = ("seed", "method", "dt", "tolerance", "max_interval_events")
    continuous = continuous_names(model, options.pop("continuous"))
    keywords = {
        **({} if continuous is None else {"continuous": continuous}),
        "t_start": None if t_start is None else time_of(t_start, "--t-start", calendar),
        "start": start,
        "parameters": parameters,
        "initial": counts,
        "sweep": sweep,
        "record": listed_names(model, options.pop("record", ())),
        **{key: options.pop(key) for key in passed_on},
    }
    maximum_store = options.pop("best", None)
    if maximum_store is not None:
        found = _open_maximum(maximum_store, storage_options)
        keywords["parameters"] = found.gillespie.best() | parameters
        _tell_method_of_maximum(found, maximum_store, keywords)
    return keywords


def filter_keywords(
    model: Model, options: dict[str, Any], storage_options: dict[str, Any]
) -> dict[str, Any]:
    """Return the keywords of `Filter`, less `replicates`, and take them out of `options`."""
    parent = options.pop("start")  # first, since it has no say in the number of filters
    has_posterior = options.get("posterior") is not None
    _, start = _results_and_states(parent, options["part"], has_posterior, storage_options)
    keywords = _input_keywords(model, options, start, storage_options)
    del options["part"]
    return keywords | {key: options.pop(key) for key in ("gaps", "particles", "blocks")}


def ensemble_keywords(
    model: Model, options: dict[str, Any], storage_options: dict[str, Any]
) -> dict[str, Any]:
    """Return the keywords of `Ensemble`, and take them out of `options`."""
    has_posterior = options["posterior"] is not None
    part = options["part"]
    results, start = _results_and_states(options["start"], part, has_posterior, storage_options)
    keywords = _input_keywords(model, options, start, storage_options)
    del options["start"], options["part"]
    t_start = keywords["t_start"] or 0.0
    calendar = model.network.calendar
    step = None
    if start is not None:
        step = _data_step(results, part)
        t_start = float(start["time"].min())
    _, accuracy = _inherited(keywords)
    keywords["dt"] = accuracy.dt  # an inherited one places the output times
    return keywords | {
        "times": output_times(
            options,
            t_start,
            calendar,
            keywords["dt"],
            continues=start is not None,
            data_step=step,
            has_periods=start is not None and data_period_of(start) is not None,
        ),
        "peaks": listed_names(model, options.pop("peaks")),
        **{key: options.pop(key) for key in ("replicates", "stop_when", "max_events")},
    }


def _results_and_states(
    store: str | None, part: int | None, has_posterior: bool, storage_options: dict[str, Any]
) -> tuple[Any, Any]:
    """Return the results in the store of `--start` and their states, or None for both."""
    results = None if store is None else open_store(store, storage_options=storage_options)
    if results is not None and "fit" in results.attrs:
        return results, results.gillespie.states(part=part)
    if part is not None and not has_posterior:
        raise click.UsageError("--part goes only with the store of a fit as --start or --posterior")
    return results, None if results is None else results.gillespie.states()


def _fitted_values(
    store: str, part: int | None, model: Model, storage_options: dict[str, Any]
) -> dict[str, Any]:
    """Return the draws in the store of a fit by their names; with `part`, those of that part."""
    from gillespie_dask.inference.likelihoods.settable import models_with
    from gillespie_dask.inference.likelihoods.sums import PARTS
    from gillespie_dask.inference.results.particle_states import likelihood_of_part

    posterior = open_store(store, storage_options=storage_options)
    if "fit" not in posterior.attrs:
        raise click.UsageError(f"--posterior needs the store of a fit, and {store} holds none")
    draws = by_fitted_name(posterior)
    if part is not None:
        models = likelihood_of_part(posterior, part, None).models
        return {name: draws[name] for name in draws if models_with(models, name)}
    lacking = [name for name in draws if not models_with([model], name)]
    if lacking and PARTS in posterior.attrs:
        raise click.UsageError(
            f"the model lacks {lacking[0]}, which was fitted in {store}; give --part to take only "
            f"the names of one part of that fit"
        )
    return draws


def _open_maximum(store: str, storage_options: dict[str, Any]) -> "xr.Dataset":
    """Return the results in the store of `--best`."""
    found = open_store(store, storage_options=storage_options)
    if "maximum" not in found.attrs:
        raise click.UsageError(f"--best needs the store of a maximum, and {store} holds none")
    return found


def _tell_method_of_maximum(found: "xr.Dataset", store: str, keywords: dict[str, Any]) -> None:
    """Say whether a run at the best values takes the approximate method of their search."""
    fitted_by = Approximation.from_record(found.attrs)
    if fitted_by is None or keywords["method"] != "auto":
        return
    if fitted_by.method == MEAN_FIELD:
        if keywords["start"] is None:
            remark = "this run is stochastic, since it has no --method mean_field"
            click.echo(f"{store} was fitted by the mean field; {remark}.", err=True)
    elif Approximation.of(*_inherited(keywords)) == fitted_by:
        click.echo(f"The method is {fitted_by.text}, as in {store}.", err=True)


def _inherited(keywords: dict[str, Any]) -> tuple[str, Accuracy]:
    """Return a run's method, given any states, and any posterior or maximum."""
    asked = Accuracy(keywords["dt"], keywords["tolerance"], None, keywords.get("continuous"))
    fits = fits_behind(keywords["parameters"])
    return inherited_method(keywords["start"], keywords["method"], asked, fits)


def _data_step(results: "xr.Dataset", part: int | None) -> float | None:
    """Return the spacing of the data of a filter or a fit, or None for an ensemble."""
    from gillespie_dask.analysis.lookup.firings import data_step
    from gillespie_dask.inference.results.particle_states import accepted_part

    if "ensemble" in results.attrs:
        return None
    if "fit" in results.attrs:
        paths = accepted_part(results, part, None, most=1).filters().paths
        return data_step(paths.times, paths.t_start)
    return data_step(results["time"], results.attrs["t_start"])


def _takes_initial(model: Model, name: str) -> bool:
    network = model.network
    array, _ = resolve_name(name, network.axes, network.families.sections)
    return takes_initial(network, array)
