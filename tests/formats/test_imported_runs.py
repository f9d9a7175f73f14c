import numpy as np
import pytest
from importing import published
from sbml_text import dissolved, document, event, initially, reaction, species

import gillespie_dask as gd

ENGINES = ["numpy", "compiled"]
BIOMODELS = (12, 91, 188, 293, 462, 478, 560, 612, 862)
ANTIMONY = (12, 91, 188)
FILES = [
    *(f"biomodels/BIOMD{number:010}.xml" for number in BIOMODELS),
    *(f"antimony/BIOMD{number:010}.txt" for number in ANTIMONY),
    *(f"networks/{name}.net" for name in ("multistate", "egfr_net", "fceri_gamma2")),
    "networks/multistate.xml",
]


def run(model, times, replicates=1, engine="numpy", **options):
    ensemble = gd.Ensemble(model, times=times, replicates=replicates, seed=1, **options)
    return ensemble.run(engine=engine, workers=1)


def test_a_reversible_law_has_the_noise_of_two_channels(load_text):
    model = load_text(document(Reactions=[reaction("R", "A", "B", "A - B", reversible=True)]))
    n = 4000
    counts = run(model, [5], n).counts.sel(species="A").values
    assert abs(counts.mean() - 50) < 4 * np.sqrt(25 / n)
    assert abs(counts.var() - 25) < 4 * 25 * np.sqrt(2 / n)


@pytest.mark.parametrize(
    ("text", "parameters", "time", "empty"),
    [
        ("2 A => B; 0.5 * A^2; A = 2", {}, 1, 1 - np.exp(-1)),
        # Kendall's chance that a birth and death process has died out, here from two founders.
        ("-> A; b * A - d * A; A = 2; b = 1; d = 1", {"b": 2}, 1, (1 - 1 / (2 - np.exp(-1))) ** 2),
        ("A -> B; (A - B) / (4 - 3 * B); A = 1", {}, 9, 0.2),
    ],
)
def test_the_chance_that_none_is_left(text, parameters, time, empty):
    n = 4000
    result = run(gd.loads(text, "antimony"), [time], n, parameters=parameters)
    share = (result.counts.sel(species="A") == 0).mean().item()
    assert abs(share - empty) < 4 * np.sqrt(empty * (1 - empty) / n)


def test_what_depends_on_a_swept_parameter_follows_it(load_text):
    text = document(
        parameters={"dose": 3, "half": None},
        Species=[dissolved("A", 10), species("B"), species("C", 0)],
        InitialAssignments=[initially("B", "dose * cell"), initially("half", "B / 2")],
        Reactions=[reaction("R", "A", "", "k * A", local={"k": 1e6})],
        Events=[event("copy", "time >= 1", {"C": "half"})],
    )
    result = run(load_text(text), [2], sweep={"cell": [2, 4]}, parameters={"R_k": 0})
    assert result.counts.squeeze().values.tolist() == [[20, 6, 3], [40, 12, 6]]


def test_parameters_of_a_network_can_be_swept():
    result = run(gd.load(published("networks/multistate.net")), [0], sweep={"L0": [5, 9]})
    assert result.counts.sel(species="L(r)").values.ravel().tolist() == [5, 9]


@pytest.mark.parametrize("engine", ENGINES)
def test_event_semantics(load_text, engine):
    names = ["not_at_start", "at_start", "X", "early", "late", "dropped", "kept", "order"]
    due = "time >= 1 && X == 0"
    events = [
        event("a", "time >= 0", {"not_at_start": "1"}),
        event("b", "time >= 0", {"at_start": "1"}, initial=False),
        event("c", due, {"early": "X"}, priority="2"),
        event("d", due, {"late": "X"}, priority="3", from_trigger=False),
        event("e", due, {"dropped": "1"}, priority="4", persistent=False),
        event("f", due, {"kept": "1", "order": "10 * order + 1"}, priority="5", from_trigger=False),
        event("g", due, {"X": "7"}, priority="6"),
        event("h", "X == 7", {"order": "10 * order + 2"}, priority="9", from_trigger=False),
    ]
    model = load_text(document(Species=[species(name, 0) for name in names], Events=events))
    counts = run(model, [2], engine=engine).counts.values.ravel().tolist()
    assert dict(zip(names, counts, strict=True)) == {
        "not_at_start": 0,
        "at_start": 1,
        "X": 7,
        "early": 0,
        "late": 7,
        "dropped": 0,
        "kept": 1,
        "order": 21,  # h is triggered by g, and outranks f, which was already waiting
    }


@pytest.mark.parametrize("engine", ENGINES)
def test_a_piecewise_on_time_needs_no_otherwise(load_text, engine):
    law = "piecewise(0, time < 1, 100, time >= 1)"
    model = load_text(document(Reactions=[reaction("R", "", "A", law)]))
    made = run(model, [1, 2], 100, engine).counts.sel(species="A").mean("replicate").values - 50
    assert made[0] == 0
    assert abs(made[1] - 100) < 4


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_every_published_file_loads_and_runs(name):
    model = gd.load(published(name))
    result = run(model, [1e6], engine="compiled", max_events=20, method="rejection")
    assert result.event_count.item() == 20


@pytest.mark.parametrize(
    ("first", "second", "horizon"),
    [
        ("biomodels/BIOMD0000000012.xml", "antimony/BIOMD0000000012.txt", 5),
        ("biomodels/BIOMD0000000091.xml", "antimony/BIOMD0000000091.txt", 0.05),
        ("biomodels/BIOMD0000000188.xml", "antimony/BIOMD0000000188.txt", 3700),
        ("networks/multistate.xml", "networks/multistate.net", 0.005),
    ],
)
def test_two_forms_of_one_model_take_the_same_paths(first, second, horizon):
    models = [gd.load(published(name)) for name in (first, second)]
    # Antimony declares the species in another order; the .net has other names, in the same order.
    records = [list(models[0].species)] * 2 if "antimony" in second else [None, None]
    one, other = (
        run(model, [horizon], 3, "compiled", record=record, method="rejection")
        for model, record in zip(models, records, strict=True)
    )
    assert one.event_count.min() > 50
    np.testing.assert_array_equal(one.counts, other.counts)
