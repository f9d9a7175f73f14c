"""A patch of membrane that spikes by the noise of its channels, with no input at all.

This is Hodgkin and Huxley's squid axon (J. Physiol. 117:500, 1952), with each channel opening and
closing on its own. A sodium channel conducts when its three m gates and its h gate are open, and a
potassium channel when its four n gates are. The voltage is a variable. The mean field rests at
-65 mV, and so nearly does a large patch, but in a small one a few channels can start a spike.

python examples/neuron.py [REPLICATES] writes neuron.png.
"""

import sys

import numpy as np
from matplotlib import pyplot

import gillespie_dask as gd

AREAS = [1, 3, 10, 30, 100]  # in square micrometres
SETTLING, DURATION = 50, 250  # time is in milliseconds

MODEL = gd.Model(
    axes={"m": 4, "h": 2, "n": 5},  # how many gates of each kind are open
    species={
        "Na[m, h]": "round(60 * area) * (m == 0 and h == 0)",
        "K[n]": "round(18 * area) * (n == 1)",
    },
    variables={"V": {"initial": -65, "rate": "-(sodium + potassium + leak)"}},
    parameters={"area": 10, "last_spike": 0},
    definitions={
        "sodium": "120 * Na[3, 1] / round(60 * area) * (V - 50)",
        "potassium": "36 * K[4] / round(18 * area) * (V + 77)",
        "leak": "0.3 * (V + 54.4)",
        "m_opens": "0.1 * (V + 40) / (1 - exp(-(V + 40) / 10))",
        "m_closes": "4 * exp(-(V + 65) / 18)",
        "h_opens": "0.07 * exp(-(V + 65) / 20)",
        "h_closes": "1 / (1 + exp(-(V + 35) / 10))",
        "n_opens": "0.01 * (V + 55) / (1 - exp(-(V + 55) / 10))",
        "n_closes": "0.125 * exp(-(V + 65) / 80)",
    },
    reactions={
        "m_up[m, h if m < 3]": "Na[m, h] -> Na[m + 1, h] @ (3 - m) * m_opens * Na[m, h]",
        "m_down[m, h if m > 0]": "Na[m, h] -> Na[m - 1, h] @ m * m_closes * Na[m, h]",
        "h_up[m]": "Na[m, 0] -> Na[m, 1] @ h_opens * Na[m, 0]",
        "h_down[m]": "Na[m, 1] -> Na[m, 0] @ h_closes * Na[m, 1]",
        "n_up[n if n < 4]": "K[n] -> K[n + 1] @ (4 - n) * n_opens * K[n]",
        "n_down[n if n > 0]": "K[n] -> K[n - 1] @ n * n_closes * K[n]",
    },
    # The voltage may cross 0 several times in one noisy spike, which counts once.
    events={"spike": {"when": "V > 0 and time > last_spike + 5", "set": {"last_spike": "time"}}},
    record=["V", "spike"],
)


def main(replicates=16):
    times = np.arange(0, DURATION + 0.1, 0.1)
    inputs = {"times": times, "sweep": {"area": AREAS}}
    ds = gd.Ensemble(MODEL, replicates=replicates, seed=2026, **inputs).run()
    resting = gd.mean_field(MODEL, times=times).gillespie["V"]
    spikes = ds.gillespie["spike"].sel(time=slice(SETTLING, None)).sum("time")
    per_second = 1000 * spikes / (DURATION - SETTLING)
    mean = per_second.mean("replicate")
    for area in AREAS:
        print(f"{area:4} square micrometres: {float(mean.sel(area=area)):.0f} spikes a second")

    figure, (top, bottom) = pyplot.subplots(2, figsize=(7.5, 6.5), layout="constrained")
    for area in (3, 100):
        top.plot(times, ds.gillespie["V"].sel(area=area, replicate=0), lw=0.8, label=f"{area} µm²")
    top.plot(times, resting, "k--", lw=1, label="mean field")
    top.set(xlabel="time (ms)", ylabel="voltage (mV)", ylim=(-85, 75))
    top.legend(frameon=False, ncols=3, loc="upper right")
    sem = per_second.std("replicate", ddof=1) / np.sqrt(replicates)
    bottom.errorbar(AREAS, mean, 2 * sem, marker="o")
    bottom.set(xscale="log", xlabel="area (µm²)", ylabel="spikes a second")
    figure.savefig("neuron.png", dpi=150)
    return per_second, resting


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
