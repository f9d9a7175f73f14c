"""Laws that read rules: their form, overriding a rule for a run, and long sums."""

import pytest
from importing import rates
from sbml_text import document, reaction, rule, species

import gillespie_dask as gd
from gillespie_dask.formats.sbml.laws import splitting


def load(law, rules, reactants="A", products="B", others=0, **options):
    text = document(
        Species=[species("A", 10), species("B", 3), *(species(f"S{n}", 1) for n in range(others))],
        parameters={"kf": 5, "kr": 7, **dict.fromkeys(rules)},
        Rules=[rule(*pair) for pair in rules.items()],
        Reactions=[reaction("R", reactants, products, law, reversible=True)],
    )
    return gd.loads(text, "sbml", **options)


def final_counts(model, **parameters):
    ensemble = gd.Ensemble(model, times=[20], replicates=1, seed=1, parameters=parameters)
    return ensemble.run(engine="numpy").counts.values.ravel().tolist()


@pytest.mark.parametrize(
    ("law", "rules", "knocked_out", "counts"),
    [
        ("v", {"v": "kf * A"}, "v", [10, 3]),
        ("on - off", {"on": "kf * A", "off": "kr * B"}, "off", [0, 13]),
        ("net", {"net": "on - off", "on": "kf * A", "off": "kr * B"}, "on", [13, 0]),
        ("gate * (A - B)", {"gate": "kf * A / (1 + A)"}, "gate", [10, 3]),
        ("w - B", {"w": "A"}, "w", [13, 0]),
        ("u + v - B", {"u": "kf * A", "v": "kf * A"}, "u", None),
    ],
)
def test_a_rate_can_be_knocked_out(law, rules, knocked_out, counts):
    model = load(law, rules)
    if counts:
        assert final_counts(model, **{knocked_out: 0}) == counts
    else:  # a rule with the same formula is not touched
        assert rates(model, **{knocked_out: 0})["R_forward"] == 50


@pytest.mark.parametrize(
    ("rules", "reactants", "stand_ins"),
    [
        ({"v": "kf * A - kr * B"}, "A", ["R_forward_rate", "R_backward_rate"]),
        ({"v": "2 * w", "w": "A - B"}, "A", ["R_forward_rate", "R_backward_rate"]),
        ({"v": "kf * A^2"}, {"A": 2}, ["R_rate"]),
        ({"v": "w * w", "w": "A"}, {"A": 2}, ["R_rate"]),
    ],
)
def test_a_rule_that_is_written_out_is_refused_with_what_to_set(rules, reactants, stand_ins):
    model = load("v", rules, reactants)
    for name in rules:
        with pytest.raises(gd.Error, match=f"'{name}'.*set {', '.join(stand_ins)} in its place"):
            final_counts(model, **{name: 0})
    with pytest.raises(gd.Error, match="written out"):
        gd.Ensemble(gd.Model(**model.to_dict()), times=[1], replicates=1, sweep={"v": [0, 1]})
    assert final_counts(model, **dict.fromkeys(stand_ins, 0)) == [10, 3]


def test_the_reported_rate_of_a_reaction_cannot_be_set():
    with pytest.raises(gd.Error, match="only reports the rate of R"):
        final_counts(load("kf * A", {"flux": "R"}), R_rate=0)


@pytest.mark.parametrize("depth", [1, 10, 60])
def test_the_form_is_the_same_however_deep_the_rule(depth):
    rules = {f"v{n}": f"v{n + 1}" for n in range(depth)} | {f"v{depth}": "kf * A^2 - kr * B"}
    assert rates(load("v0", rules, {"A": 2})) == {"R_forward": 450, "R_backward": 21}


def test_rules_that_expand_past_the_limit_are_refused_unless_split_is_false():
    rules = {f"v{n}": f"v{n + 1} + v{n + 1}" for n in range(14)} | {"v14": "A^2 - B"}
    with pytest.raises(gd.Error, match="limit of 20,000 terms.*split={'R': False}"):
        load("v0", rules, {"A": 2})
    assert load("v0", rules, {"A": 2}, split={"R": False}).reactions == ("R",)


@pytest.mark.parametrize("others", [3, 300])
def test_a_long_sum_is_judged_like_a_short_one_at_a_fixed_cost(others, monkeypatch):
    monkeypatch.setattr(splitting, "MAX_JUDGED_TERMS", 100)
    names = [f"S{n}" for n in range(others)]
    rules = {"free": " - ".join(["999", *names, "B"]), "N": " + ".join([*names, "A", "B"])}
    assert rates(load("A * free", rules, others=others)) == {"R": 10 * (996 - others)}
    assert load("(A - B) / N", rules, others=others).reactions == ("R_forward", "R_backward")
    with pytest.raises(gd.Error, match="two ways"):
        load("kf * (1 - N / 999)", rules, reactants="", others=others)


def test_a_long_difference_is_split_whole():
    rules = {"net": " + ".join(f"{n + 1} * A - {n + 2} * B" for n in range(20))}
    assert rates(load("net", rules)) == {"R_forward": 2100, "R_backward": 690}
