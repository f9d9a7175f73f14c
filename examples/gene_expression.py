"""Noise in gene expression, against its analytic distribution.

A gene makes proteins in bursts: each short-lived mRNA is translated a geometric number of times.
With a bursts in a protein's lifetime and b proteins in a burst, the protein count tends to a
negative binomial with mean a * b and Fano factor 1 + b as the mRNA's life gets shorter.

python examples/gene_expression.py [REPLICATES] writes gene_expression.png.
"""

import math
import sys

import numpy as np
from matplotlib import pyplot

import gillespie_dask as gd

BURSTS, BURST_SIZE, MRNA_DECAY = 4, 5, 200  # time is in protein lifetimes

MODEL = gd.Model(
    species={"mRNA": 0, "protein": 0},
    parameters={"a": BURSTS, "b": BURST_SIZE, "decay": MRNA_DECAY},
    reactions={
        "transcription": "0 -> mRNA @ a",
        "mRNA_decay": "mRNA -> 0 @ mass_action(decay)",
        "translation": "mRNA -> mRNA + protein @ mass_action(b * decay)",
        "protein_decay": "protein -> 0 @ mass_action(1)",
    },
)


def negative_binomial(counts):
    p = BURST_SIZE / (1 + BURST_SIZE)
    return np.array([math.comb(n + BURSTS - 1, n) * p**n * (1 - p) ** BURSTS for n in counts])


def poisson(counts, mean):
    return np.array([math.exp(n * math.log(mean) - mean - math.lgamma(n + 1)) for n in counts])


def main(replicates=100_000):
    ds = gd.Ensemble(MODEL, times=[15], replicates=replicates, seed=2026).run()
    protein = ds.gillespie.summary("protein").squeeze()
    mean, fano = float(protein["mean"]), float(protein["std"] ** 2 / protein["mean"])
    print(f"mean {mean:.2f} ± {float(protein['sem']):.2f}, in theory {BURSTS * BURST_SIZE}")
    print(f"Fano factor {fano:.2f}, in theory {1 + BURST_SIZE * MRNA_DECAY / (1 + MRNA_DECAY):.2f}")

    figure, ax = pyplot.subplots(figsize=(7, 4), layout="constrained")
    ds.gillespie.plot_distribution("protein", ax=ax)
    counts = range(81)
    ax.plot(counts, negative_binomial(counts), "k.", ms=4, label="negative binomial")
    ax.plot(counts, poisson(counts, mean), "C1--", label="Poisson with the same mean")
    ax.set_xlim(-1, counts[-1])
    ax.legend(frameon=False)
    figure.savefig("gene_expression.png", dpi=150)
    return ds


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
