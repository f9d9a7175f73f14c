"""The bootstrap particle filter (Gordon, Salmond and Smith, IEE Proc. F 140:107, 1993).

It resamples systematically (Kitagawa, J. Comput. Graph. Stat. 5:1, 1996) at every observation.
"""

import math
from functools import partial

import numpy as np

from gillespie_dask.distributions.sampling import draw_many
from gillespie_dask.distributions.streams import SPLIT_STEP, mixed
from gillespie_dask.distributions.table import DISTRIBUTIONS, Distribution
from gillespie_dask.engines.blocks import offspring_of
from gillespie_dask.engines.reference.engine import ReferenceEngine
from gillespie_dask.engines.reference.filtering.dropping import advance_within
from gillespie_dask.engines.reference.filtering.walking import walk_on
from gillespie_dask.engines.spares import Spares
from gillespie_dask.expressions.evaluate import as_in_c
from gillespie_dask.problem.failures.faults import Fault, Kind
from gillespie_dask.problem.failures.runaways import HUGE_VALUE
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.results.filtering import FilterData, Resampling, Weighed, reset_filters
from gillespie_dask.problem.results.outputs import Results, empty_results
from gillespie_dask.problem.results.predictions import write_predictions
from gillespie_dask.problem.state.states import INHERITED, Bank
from gillespie_dask.problem.state.walks import Walk
from gillespie_dask.typedefs import Checkpoint, Floats, Ints, Words

_exp = as_in_c(np.exp, math.exp)


def run_filters(
    engine: ReferenceEngine,
    bank: Bank,
    filter_data: FilterData,
    results: Results,
    checkpoint: Checkpoint,
    threads: int,
    spares: Spares,
) -> None:
    """Run the one filter that the bank holds, and write its `results`, on this one thread.

    Each *step* takes the particles to the next time of the data, weights them and resamples them.
    On the way they come to each *halt*, where the interval of some count begins or ends.
    """
    problem = engine.problem
    bank = filter_data.with_room_for_tallies(bank, problem)
    stepper = engine.stepper(bank)
    halts = filter_data.halts
    halts_by_step = np.split(halts, halts.searchsorted(filter_data.times[:-1], side="right"))
    limit = None if filter_data.work_limits is None else int(filter_data.work_limits[0])
    reset_filters(results)
    out = empty_results(problem.options.recorded, 1, filter_data.particles)
    out["arguments"][:] = np.nan  # a particle that is dropped leaves them as they were
    for step, key in enumerate(_filter_keys(bank.states.streams, len(filter_data.times))):
        work = np.zeros(filter_data.particles, np.int64)
        for halt in halts_by_step[step]:
            if limit is None:
                stepper.advance(np.array([halt]), out, checkpoint)
            else:
                work = np.maximum(work, advance_within(engine, bank, halt, limit, out, checkpoint))
        kept = np.flatnonzero(work <= (limit or 0))
        arguments = out["arguments"][:, 0]
        log_weights, kept = _log_weights(problem, bank, arguments, kept, filter_data, step)
        if limit is not None:
            results["dropped"][0] += filter_data.particles - len(kept)
        recorded = _values(problem, out, key) if filter_data.summarises else []
        if filter_data.predicts and not filter_data.resampler:
            shown = _of_kept(recorded, kept, filter_data.particles)
            write_predictions(filter_data, step, shown, results)
        if filter_data.resampler:
            dropped = filter_data.particles - len(kept)
            shown = _of_kept(recorded, kept, filter_data.particles)
            if filter_data.resampler(bank, Weighed(step, log_weights, shown, work, dropped)):
                continue
            return
        greatest_log_weight = log_weights.max()
        if greatest_log_weight == -np.inf:
            results["log_likelihood"][0] = -np.inf
            results["log_likelihood_terms"][0, step] = -np.inf
            results["failed_at"][0] = filter_data.times[step]
            results["effective_sample_size"][0, step] = 0
            _show(filter_data, step, recorded, kept, None)
            return
        weights = _exp(log_weights[0] - greatest_log_weight)
        total = _sum(weights)
        term = greatest_log_weight + math.log(total / len(weights))
        results["log_likelihood_terms"][0, step] = term
        results["log_likelihood"][0] += term
        results["effective_sample_size"][0, step] = total * total / _sum(weights * weights)
        offspring = offspring_of(weights[None], np.array([int(key >> 11) * 2.0**-53]))[0]
        if limit is not None:
            results["work"][0] = max(results["work"][0], work[offspring > 0].max())
        _show(filter_data, step, recorded, kept, offspring[None])
        totals = [
            sum((recorded[place] for place in terms), 0 * weights)
            for _, terms in filter_data.totals
        ]
        for place, values in enumerate(recorded + totals):
            mean = _sum((weights * values)[weights > 0]) / total
            resampled = values.repeat(offspring)
            quantiles = np.quantile(resampled, filter_data.levels, method="inverted_cdf")
            results["filtered_mean"][0, step, place] = mean
            results["filtered_quantiles"][0, step, place] = (
                quantiles if math.isfinite(mean) else np.nan
            )
        _resample(bank, offspring, filter_data.walk)
        if filter_data.walk:
            walk_on(filter_data.walk, bank.states.parameters, step, key, work * offspring)


def _show(
    filter_data: FilterData, step: int, recorded: list[Floats], kept: Ints, offspring: Ints | None
) -> None:
    """Show any watcher the values of the particles that were `kept`, and their offspring."""
    if filter_data.watcher:
        values = _of_kept(recorded, kept, filter_data.particles)
        filter_data.watcher(Resampling(step, values, offspring, np.zeros(len(values), np.int64)))


def _of_kept(recorded: list[Floats], kept: Ints, particles: int) -> Floats:
    """Return the values along (name, particle), with NaN for a particle that was not `kept`."""
    values = np.full((len(recorded), particles), np.nan)
    values[:, kept] = np.reshape(recorded, values.shape)[:, kept]
    return values


def _sum(values: Floats) -> float:
    """Add the values in order, as the compiled engine does. `np.sum` adds pairwise."""
    return float(values.cumsum()[-1])


def _filter_keys(streams: Words, time_count: int) -> Words:
    """Return a key for each time, which places its resampling and seeds its reports."""
    steps = np.arange(1, time_count + 1, dtype=np.uint64) * SPLIT_STEP
    keys: Words = mixed(mixed(streams[0, 2:3]) + steps)
    return keys


def _log_weights(
    problem: Problem, bank: Bank, arguments: Floats, kept: Ints, filter_data: FilterData, step: int
) -> tuple[Floats, Ints]:
    """Return the log density of a step's data by (block, particle), and the particles still kept.

    Any other has -inf. Under a limit on work, one whose variables have blown up is not kept.
    """
    may_blow_up = filter_data.work_limits is not None and problem.variables.count
    observed = filter_data.values[step]
    states = bank.states
    log_weights = np.full((filter_data.block_count, len(arguments)), -np.inf)
    log_weights[:, kept] = 0
    blocks = filter_data.observation_blocks
    for column in np.flatnonzero(~np.isnan(observed)).tolist():
        law = DISTRIBUTIONS[problem.observed_distributions[column]]
        is_limit = filter_data.is_limit is not None and filter_data.is_limit[step, column]
        log_density = partial(_log_probability_below, law) if is_limit else law.log_density
        for row in kept.tolist():
            given = arguments[row, column, : len(law.arguments)].tolist()
            density = log_density(float(observed[column]), *given)
            if density < math.inf:
                log_weights[blocks[column], row] += density
            elif may_blow_up and max(map(abs, given[:3])) >= HUGE_VALUE:
                log_weights[:, row] = -np.inf
                kept = kept[kept != row]
            else:
                where = row, states.clock[row], states.counts[row]
                places = bank.path_parameters.searchsorted(problem.variable_parameters)
                variables = states.parameters[row, places].tolist()
                raise Fault(Kind.OBSERVATION, *where, column, density, given, variables)
    return log_weights, kept


def _log_probability_below(law: Distribution, limit: float, *arguments: float) -> float:
    """Return the log probability of the counts from 0 up to `limit`, which is left out."""
    terms = np.array([law.log_density(float(count), *arguments) for count in range(int(limit))])
    top = float(terms.max())
    return top + math.log(_sum(_exp(terms - top))) if math.isfinite(top) else top


def _values(problem: Problem, out: Results, key: np.uint64) -> list[Floats]:
    """Return each recorded name's values by particle. An observation's are simulated reports."""
    values: list[Floats] = []
    for output in ("counts", "firings", "derived"):
        values += list(out[output][:, 0].T.astype(float))
    particles, names = (
        np.arange(len(out["arguments"]), dtype=np.uint64),
        problem.observed_distributions,
    )
    for column, name in enumerate(names):
        word = mixed(key + (particles * np.uint64(len(names)) + np.uint64(column)) * SPLIT_STEP)
        streams = np.column_stack([word, mixed(word), 0 * word, 0 * word + 1])
        given = out["arguments"][:, 0, column, : len(DISTRIBUTIONS[name].arguments)]
        values.append(draw_many(name, list(given.T), streams))
    return values


def _resample(bank: Bank, offspring: Ints, walk: Walk | None) -> None:
    """Copy particles into the places of those with no offspring, which keep their own streams."""
    sources = np.arange(len(offspring)).repeat(np.maximum(offspring - 1, 0))
    targets = np.flatnonzero(offspring == 0)
    arrays = [getattr(bank.states, name) for name in INHERITED]
    arrays += [bank.pending.places, *(bank.timetable if len(bank.timetable.times) > 1 else ())]
    if bank.tallies:
        arrays.append(bank.tallies.totals)
    if walk:
        arrays += [walk.positions, walk.families]
    for array in arrays:
        array[targets] = array[sources]
