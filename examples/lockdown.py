"""How much does an earlier lockdown save? Daily incidence by age, over a sweep of its first day.

python examples/lockdown.py [REPLICATES] writes lockdown.zarr and lockdown.png.
"""

import sys
from pathlib import Path

import gillespie_dask as gd


def main(replicates=2000):
    ensemble = gd.Ensemble(
        gd.load(Path(__file__).with_name("age_seir.yaml")),
        times=range(91),
        replicates=replicates,
        seed=2026,
        sweep={"lockdown_day": [20, 30, 40]},
        record=["infection", "S"],
    )
    ds = ensemble.run("lockdown.zarr")

    figure = ds.gillespie.plot("infection", total="patch", col="age", hue="lockdown_day", paths=1)
    figure.axes[0].set_ylabel("infections per day")
    for ax in figure.axes:
        ax.set_xlabel("day")
    figure.savefig("lockdown.png", dpi=110)

    # The sum is taken within each replicate, so these are quantiles of the outbreak's size.
    size = ds.gillespie.total("infection").sum("time")
    sizes = ds.gillespie.summary(size, quantiles=[0.025, 0.5, 0.975])
    for day in sizes.lockdown_day.values:
        low, median, high = sizes.quantiles.sel(lockdown_day=day).values
        print(f"lockdown on day {day:g}: {median:,.0f} infections (95%: {low:,.0f} to {high:,.0f})")
    return ds, sizes


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
