"""Two weeks of FluSight: a fit, its update, a smoothed Rt, the hub's files and their scores.

python examples/flusight.py FOLDER [LOCATION [POPULATION]] writes flusight.png and a file for each
week. FOLDER has copies of target-data/target-hospital-admissions.csv from the CDC's
FluSight-forecast-hub: as_of_2023-12-23.csv.gz and as_of_2023-12-30.csv.gz as it stood with those
last weeks, and latest.csv.gz from any later time. The default location is Massachusetts.
"""

import sys
import time
from pathlib import Path

import numpy as np

import gillespie_dask as gd

MODEL = gd.load(Path(__file__).parent / "hospital/admissions.yaml")
PRIORS = {
    "seeded": "loguniform(1e-6, 1e-3)",
    "drift": "normal(0, 0.1)",
    "size": "lognormal(meanlog=4, sdlog=1)",
}
SATURDAYS = np.array(["2023-12-23", "2023-12-30"], "datetime64[D]")
WEEK = np.timedelta64(7, "D")


def main(folder, location="25", population=7_000_000, particles=200, **size):
    def admissions(file):
        where = {"location": location, "date": {"from": "2023-10-07"}}
        path = Path(folder, file)
        # Counts that rise for months would otherwise be queried as running totals.
        return gd.Data(path, columns={"admissions": "value"}, where=where, cumulative=[])

    def fitted(saturday, start=None):
        filters = gd.Filter(
            MODEL,
            admissions(f"as_of_{saturday}.csv.gz"),
            parameters={"population": float(population)},
            particles=particles,
            method="binomial",
            dt=0.5,
            seed=1,
        )
        began = time.process_time()
        posterior = gd.Fit(filters, PRIORS, start=start, **size).run()
        how = "afresh" if start is None else "as an update"
        cost = f"{posterior['rounds'].values} rounds and {time.process_time() - began:.1f} CPU s"
        print(f"Fitted up to {saturday} {how}, in {cost}")
        return posterior

    posterior = None
    for saturday in SATURDAYS:
        posterior = fitted(saturday, start=posterior)
        print(posterior.gillespie)
        ahead = gd.Ensemble(
            MODEL,
            start=posterior.gillespie.states(),
            times=saturday + WEEK * np.arange(1, 5),
            seed=1,
        ).run()
        due = saturday + WEEK  # a forecast is named by the Saturday after its data
        table = ahead.gillespie.to_hubverse(
            "admissions", reference_date=due, target="wk inc flu hosp", location=location
        )
        table.to_csv(f"{due}-team-model.csv", index=False)
        scores = ahead.gillespie.score("admissions", admissions("latest.csv.gz"))
        by_date = scores.sel(band=0.95, drop=True).swap_dims(time="date").drop_vars("time")
        print(by_date.to_pandas().round(1), end="\n\n")

    fitted(SATURDAYS[-1])  # only to show what the update has saved
    figure = posterior.gillespie.plot(["admissions", "Rt"], forecast=ahead)
    figure.axes[0].set_yscale("log")
    figure.set_size_inches(8, 4.6)
    figure.savefig("flusight.png")
    return posterior, scores


if __name__ == "__main__":
    main(*sys.argv[1:])
