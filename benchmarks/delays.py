"""What delays and draws cost: `python -m benchmarks.delays`. Times are CPU time on one core."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

import gillespie_dask as gd
from benchmarks.speed.measure import timed

TIMES = np.linspace(0, 1000, 101)
# A gene that its own protein represses, with the rates of Hes1 (Monk, Curr. Biol. 13:1409, 2003).
DELAY, THRESHOLD, HILL, DECAY = 18.5, 100, 4.1, 0.03
STAYS = {
    "gamma": ("gamma(shape=3, mean=3)", "gamma(shape=3, mean=5)"),
    "lognormal and Weibull": ("lognormal(meanlog=1, sdlog=0.5)", "weibull(shape=2, scale=5.5)"),
    "fixed": ("3", "5"),
}
CASES = pd.DataFrame({"time": range(2, 29, 2), "cases": np.geomspace(10, 105, 14).round()})


def least(call: Callable[[], Any]) -> tuple[float, Any]:
    call()
    return min((timed(call) for _ in range(3)), key=lambda pair: pair[0])


def ours(model: gd.Model, replicates: int, times: Any = TIMES) -> tuple[float, Any]:
    """Nanoseconds for an event, and the results."""
    ensemble = gd.Ensemble(model, times=times, replicates=replicates, seed=1)
    seconds, results = least(lambda: ensemble.run(workers=1))
    return 1e9 * seconds / float(results.event_count.sum()), results


def delayed_gene() -> str:
    reactions = {
        "transcribe": f"0 -> M @ 1 / (1 + (P / {THRESHOLD})^{HILL}) after {DELAY}",
        "translate": "M -> M + P @ M",
        "lose_M": f"M -> 0 @ {DECAY} * M",
        "lose_P": f"P -> 0 @ {DECAY} * P",
    }
    cost, results = ours(gd.Model(species={"M": 3, "P": 100}, reactions=reactions), 400)
    seconds, protein = least(lambda: bioscrape_protein(100))
    own = results.gillespie["P"].to_numpy()
    error = own[:, 1:].std(axis=0) * np.sqrt(1 / len(own) + 1 / len(protein))
    if (abs(own.mean(axis=0) - protein.mean(axis=0))[1:] > 5 * error).any():
        raise AssertionError("bioscrape's means differ from ours")
    peer = 1e9 * seconds / len(protein) / float(results.event_count.mean())
    ratio = f"{peer / cost:.1f} times as fast"
    return f"| a delayed gene | {cost:.1f} | bioscrape | {peer:.0f} | {ratio} |"


def bioscrape_protein(replicates: int) -> Any:
    """Through its inner classes, which leave out the set-up and the DataFrame of each path."""
    from bioscrape.random import py_seed_random
    from bioscrape.simulator import ArrayDelayQueue, DelaySSASimulator, ModelCSimInterface
    from bioscrape.types import Model

    hill = {"k": 1, "K": THRESHOLD, "n": HILL, "s1": "P"}
    reactions = [
        ([], [], "hillnegative", hill, "fixed", [], ["M"], {"delay": DELAY}),
        (["M"], ["M", "P"], "massaction", {"k": 1}),
        (["M"], [], "massaction", {"k": DECAY}),
        (["P"], [], "massaction", {"k": DECAY}),
    ]
    model = Model(
        species=["M", "P"], reactions=reactions, initial_condition_dict={"M": 3, "P": 100}
    )
    interface, simulator, step = ModelCSimInterface(model), DelaySSASimulator(), 0.5
    interface.py_set_dt(step)  # it rounds delays to this, and a finer one is slower
    py_seed_random(1)
    paths = []
    for _ in range(replicates):
        queue = ArrayDelayQueue.setup_queue(len(reactions), 64, step)
        result = simulator.py_delay_simulate(interface, queue, TIMES)
        paths.append(result.py_get_result()[:, model.get_species_index("P")])
    return np.array(paths)


def bursts(mean: int) -> str:
    """Both models make as much protein, and the plain one makes it a molecule at a time."""
    plain, bursty = (
        ours(gd.Model(species={"P": 0}, reactions={"make": make, "lose": "P -> 0 @ P"}), 400)[0]
        for make in ("0 -> P @ 50", f"0 -> geometric(mean={mean}) P @ 50 / {mean}")
    )
    ratio = f"{bursty / plain:.2f} times the cost"
    return f"| bursts of mean {mean} | {bursty:.1f} | no bursts | {plain:.1f} | {ratio} |"


def staying(count: int) -> float:
    """So many are pending all along, and each event takes one from the queue and adds one."""
    model = gd.Model(species={"X": count}, reactions={"again": "X -> X after uniform(0, 2)"})
    return ours(model, 1, [4e6 / count])[0]


def seir(people: int, waits: tuple[str, str] | None) -> gd.Model:
    """Return an SEIR model with these two stays, or else with two chains of three stages."""
    species = {"S": people - people // 100, "E": 0, "I": people // 100}
    if waits:
        ill = "I"
        reactions = {"onset": f"E -> I after {waits[0]}", "recover": f"I -> 0 after {waits[1]}"}
    else:
        ill = "(I + I2 + I3)"
        species |= dict.fromkeys(["E2", "E3", "I2", "I3"], 0)
        stages = pairwise(["E", "E2", "E3", "I", "I2", "I3", "0"])
        reactions = {
            f"leave_{stage}": f"{stage} -> {following} @ {1 if 'E' in stage else 0.6} * {stage}"
            for stage, following in stages
        }
    reactions["infect"] = f"S -> E @ 0.5 * S * {ill} / {people}"
    observations = {"cases": f"poisson({ill} + 1)"}
    return gd.Model(species=species, reactions=reactions, observations=observations)


def epidemic_cost(model: gd.Model, replicates: int | None, options: dict[str, Any]) -> float:
    """Return the milliseconds for so many replicates, or for a filter if that is None."""
    if replicates is None:
        return (
            1e3 * least(gd.Filter(model, CASES, particles=400, seed=1, **options).log_likelihood)[0]
        )
    ensemble = gd.Ensemble(model, times=[100], replicates=replicates, seed=1, **options)
    return 1e3 * least(lambda: ensemble.run(workers=1))[0]


def stays_against_stages() -> None:
    """Print the milliseconds of each job with stages, and with each kind of stay."""
    print(f"| job | stages | {' | '.join(STAYS)} |\n" + "|---" * (2 + len(STAYS)) + "|")
    steps = {"method": "binomial", "dt": 0.25}
    for job, people, replicates, options in (
        ("exact, 100,000 people, 8 paths", 10**5, 8, {}),
        ("exact, 1,000 people, 200 paths", 1000, 200, {}),
        ("exact, a filter", 1000, None, {}),
        ("binomial, 100,000 people, 256 paths", 10**5, 256, steps),
        ("binomial, 1,000 people, 256 paths", 1000, 256, steps),
        ("binomial, a filter", 1000, None, steps),
    ):
        models = [seir(people, waits) for waits in (None, *STAYS.values())]
        costs = [f"{epidemic_cost(model, replicates, options):.1f}" for model in models]
        print(f"| {job} | {' | '.join(costs)} |")


def main() -> None:
    stays_against_stages()
    print()
    print("| model | ns per event | against | its ns | ratio |\n" + "|---" * 5 + "|")
    print(delayed_gene(), bursts(10), bursts(2), sep="\n")
    few, many = staying(1000), staying(10**6)
    ratio = f"{many / few:.1f} times the cost"
    print(f"| a million stays | {many:.0f} | a thousand | {few:.0f} | {ratio} |")


if __name__ == "__main__":
    main()
