"""The commands that compute ensembles: `run`, `resume` and `compare`."""

from typing import Any

import click

from gillespie_dask.cli.ensembles import ensemble_keywords, ensemble_options
from gillespie_dask.cli.options import (
    count,
    execution_options,
    method_options,
    model_argument,
    storage_option,
    store_argument,
    write_csv,
)
from gillespie_dask.cli.reporting import reporting
from gillespie_dask.comparison.compare import AGAINST, REPLICATES
from gillespie_dask.comparison.compare import compare as compare_methods
from gillespie_dask.engines.methods import METHODS
from gillespie_dask.model.model import Model
from gillespie_dask.problem.options import APPROXIMATE, MEAN_FIELD
from gillespie_dask.runs.ensemble.ensemble import KEEPS, Ensemble
from gillespie_dask.runs.runnable import fill_store
from gillespie_dask.storage.locations import files_at
from gillespie_dask.stores.resume import finish


@click.command()
@model_argument
@store_argument
@click.option(
    "--replicates",
    metavar="N",
    callback=count,
    help="How many to simulate.  [default: one for each state of --start, or row of --draws]",
)
@ensemble_options
@method_options(["auto", *METHODS], default="auto")
@click.option(
    "--keep",
    type=click.Choice(KEEPS),
    default=KEEPS[0],
    help="Whether to keep every replicate, or only their statistics.",
)
@click.option(
    "--shard-size", type=click.IntRange(1), help="Replicates in a shard.  [default: from a pilot]"
)
@execution_options
def run(model: Model, store: str, **options: Any) -> None:
    """Simulate an ensemble of MODEL into STORE. Running it again computes only what is missing.

    Exits with 3 if the steps of the method binomial were too long.
    """
    storage_options = options.pop("storage_options")
    sizes = (options[name] for name in ("replicates", "start", "draws", "posterior"))
    if options["method"] != MEAN_FIELD and all(size is None for size in sizes):
        raise click.UsageError("Missing option '--replicates'.")
    keep = options.pop("keep")
    ensemble = Ensemble(model, keep=keep, **ensemble_keywords(model, options, storage_options))
    with reporting(store, storage_options):
        fill_store(ensemble, files_at(store, storage_options), **options)


@click.command()
@store_argument
@execution_options
def resume(store: str, storage_options: dict[str, Any], **options: Any) -> None:
    """Finish the run in STORE, by computing only what it lacks.

    Exits with 3 if the results cannot be trusted.
    """
    with reporting(store, storage_options):
        finish(files_at(store, storage_options), model=None, **options)


@click.command()
@model_argument
@method_options(["auto", *APPROXIMATE], default="auto")
@click.option(
    "--against",
    type=click.Choice(AGAINST),
    default=AGAINST[0],
    show_default=True,
    help="The exact method, or the same with half the --dt or --tolerance.",
)
@click.option(
    "--replicates",
    metavar="N",
    callback=count,
    help=f"How many each method simulates.  [default: {REPLICATES}, or the rows of --draws]",
)
@ensemble_options
@storage_option
@click.option("--output", "-o", metavar="FILE", help="Write every difference as CSV.")
@execution_options
def compare(model: Model, output: str | None, **options: Any) -> None:
    """Measure the error of an approximate method on MODEL.

    It shows how far the method moves the means and the standard deviations.
    """
    keywords = ensemble_keywords(model, options, options.pop("storage_options"))
    if keywords["replicates"] is None:
        del keywords["replicates"]
    comparison = compare_methods(model, **keywords, **options)
    click.echo(comparison, err=output == "-")
    if output is not None:
        write_csv(comparison.table.reset_index(allow_duplicates=True), output)
