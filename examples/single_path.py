"""One SEIR outbreak, event by event.

python examples/single_path.py [SEED] writes single_path.png.
"""

import sys
from pathlib import Path

from matplotlib import pyplot

import gillespie_dask as gd

MODEL = gd.load(Path(__file__).with_name("seir.yaml"))


def outbreak(start, seed):
    initial = dict(zip("SEIR", start, strict=True))
    path = gd.simulate(MODEL, t_end=200, seed=seed, initial=initial)
    infectious = path.states[:, path.species.index("I")]
    fired = path.events["reaction"].value_counts(sort=False)
    print(f"from (S, E, I, R) = {start}")
    print(f"  stopped: {path.termination} at time {path.end_time:.2f}")
    print(f"  events: {', '.join(f'{count} {name}' for name, count in fired.items())}")
    print(f"  peak: I = {infectious.max()} at time {path.times[infectious.argmax()]:.2f}")
    return path


def main(seed=2026):
    path = outbreak((195, 3, 2, 0), seed)
    latent = outbreak((197, 3, 0, 0), seed)  # nobody is infectious yet, but the exposed will be
    over = outbreak((190, 0, 0, 10), seed)  # nothing can happen

    figure, (top, bottom) = pyplot.subplots(2, figsize=(7.5, 6), layout="constrained")
    path.plot(ax=top)
    path.plot_waiting_times(ax=bottom)
    figure.savefig("single_path.png", dpi=150)
    return path, latent, over


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
