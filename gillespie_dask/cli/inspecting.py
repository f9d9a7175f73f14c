"""The commands that read a model or a store: check, convert, status, verify and replay."""

import os
from typing import Any

import click

from gillespie_dask.cli.options import (
    continuous_names,
    csv_output_option,
    engine_option,
    execution_options,
    method_options,
    model_argument,
    pairs,
    store_argument,
    write_csv,
)
from gillespie_dask.engines.choice import choose_accuracy, choose_method, describe_choice
from gillespie_dask.engines.methods import METHODS
from gillespie_dask.model.display import axis_lines
from gillespie_dask.model.listing import Listing
from gillespie_dask.model.model import Model
from gillespie_dask.model.network.flat import written_out
from gillespie_dask.problem.options import HYBRID, STEPPING, Accuracy, method_text
from gillespie_dask.runs.ensemble.continuous import model_to_run
from gillespie_dask.stores.status import status as status_of
from gillespie_dask.stores.verify import verify as verify_store
from gillespie_dask.trajectories import simulate
from gillespie_dask.trajectories.trace import MAX_BYTES


@click.command()
@model_argument
@click.option("--expand", is_flag=True, help="Write out every element of every array.")
@method_options(["auto", *METHODS], default="auto", help="Check that it can run MODEL.")
def check(
    model: Model, expand: bool, method: str, continuous: tuple[str, ...], **steps: Any
) -> None:
    """Show what MODEL is read as, and the method that suits it.

    Each array gets one line, unless --expand is given.
    """
    network = model.network
    lines: list[str] = []
    asked = Accuracy(**steps, continuous=continuous_names(model, continuous) or None)
    to_run = model_to_run(model, method, asked)
    chosen = choose_method(to_run, method, compared=False)
    accuracy = choose_accuracy(chosen if chosen == HYBRID else method, asked)
    if method == "auto" and chosen != HYBRID:
        method = describe_choice(model)
    else:
        method = method_text({"method": chosen} | accuracy.given)
    listing = Listing(network, model.written, model.start)
    if expand:
        listing = Listing(
            written_out(network), model.written, {**model.species, **model.parameters}
        )
    if network.calendar:
        lines.append(f"calendar: time is in days since {network.calendar}")
    if axes := axis_lines(network):
        lines += [f"axes ({len(axes)})", *(f"  {line}" for line in axes)]
    click.echo("\n".join([*lines, *listing.lines(), f"method: {method}"]))


@click.command()
@store_argument
def status(store: str, storage_options: dict[str, Any]) -> None:
    """Show how far STORE has been computed.

    It also shows any doubts about the results.
    """
    click.echo(status_of(store, storage_options=storage_options))


@click.command()
@store_argument
@click.option("--repair", is_flag=True, help="Compute the damaged shards again.")
@click.option(
    "--sample", default=64, show_default=True, help="About how many replicates to compute again."
)
@execution_options
def verify(store: str, **options: Any) -> None:
    """Check every chunk of STORE and recompute a sample. Exits with 1 if a fault remains."""
    report = verify_store(store, **options)
    for fault in report.faults:
        click.echo(fault)
    if not report.ok:
        raise click.ClickException(f"faults found: {len(report.faults):,}; --repair mends them")
    mended = f"{len(report.damaged_shards):,}" if report.damaged_shards else "the store"
    outcome = f"repaired {mended}" if report.repaired else "no fault found"
    unfinished = report.unfinished_shards
    rest = f"; {unfinished:,} are not computed yet" if unfinished else ""
    click.echo(f"Checked {report.checked_shards:,} shards: {outcome}{rest}.")
    if report.compared_paths:
        agreeing = report.compared_paths - report.parted_paths
        click.echo(
            f"The {options['engine']} engine, which did not compute the store, agrees to the "
            f"tolerance on {agreeing:,} of {report.compared_paths:,} paths. A path on which the "
            f"engines part at a firing is no fault."
        )


@click.command()
@store_argument
@click.option("--replicate", type=int, required=True, metavar="ID", help="The ID of the replicate.")
@click.option("--at", multiple=True, metavar="DIM=LABEL", callback=pairs, help="The sweep point.")
@click.option(
    "--record",
    multiple=True,
    metavar="NAME",
    help="A species, variable, parameter or definition.  [default: all species and variables]",
)
@click.option("--model-events", is_flag=True, help="List the model's events, not its reactions.")
@click.option(
    "--max-bytes",
    default=MAX_BYTES,
    show_default=True,
    help="Refuse a path that would take more memory than this.",
)
@csv_output_option
@engine_option
def replay(store: str, record: tuple[str], model_events: bool, output: str, **options: Any) -> None:
    """Write the events of one replicate of STORE as CSV.

    The replicate is simulated again, and checked against the store. An approximate method has no
    single events, so the state after each step is written.
    """
    path = simulate.replay(store, record=record or None, **options)
    if model_events:
        table = "model_events"
    elif path.method in STEPPING:
        table = "changes"
    else:
        table = "events"
    write_csv(getattr(path, table), output)
    click.echo(path, err=True)


@click.command()
@model_argument
@click.argument("output", type=click.Path(dir_okay=False))
@click.option("--overwrite", is_flag=True, help="Replace OUTPUT if it exists.")
def convert(model: Model, output: str, overwrite: bool) -> None:
    """Write MODEL to OUTPUT as YAML, JSON or SBML, by its extension."""
    if os.path.exists(os.path.expanduser(output)) and not overwrite:
        raise click.ClickException(f"{output} exists; --overwrite replaces it")
    model.save(output)
