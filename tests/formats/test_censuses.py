"""The censuses tell right from wrong, on cases of our own."""

import math

import biomodels_census
import census
import net_census
import pytest
import sbml_suite_census
from sbml_text import dissolved, document, reaction, rule

SETTINGS = "variables: A\nabsolute: 1e-6\nrelative: 1e-4\namount:\nconcentration: A\n"


@pytest.mark.parametrize(("rate", "outcome"), [(1, "agrees"), (1.1, "differs")])
def test_a_slightly_wrong_rate_differs(tmp_path, monkeypatch, rate, outcome):
    monkeypatch.setattr(sbml_suite_census, "PEAKS", sbml_suite_census.PEAKS[:1])  # the least strict
    case = tmp_path / "1"
    case.mkdir()
    decay = reaction("R", "A", "", f"cell * {rate} * A")
    text = document(size=2, Species=[dissolved("A", 0.5)], Reactions=[decay])
    (case / "1-sbml-l3v2.xml").write_text(text)
    (case / "1-settings.txt").write_text(SETTINGS)
    (case / "1-results.csv").write_text(f"time,A\n0,0.5\n1,{0.5 / math.e}\n")
    assert sbml_suite_census.examine(sbml_suite_census.find(tmp_path)["1"]).outcome == outcome


@pytest.mark.parametrize(
    ("parts", "finding"),
    [
        ({"Reactions": [reaction("R", "A", "", "A")]}, ("finishes", "it needs no scale")),
        ({"Species": [dissolved("A", 0.1)]}, ("finishes", "the suggested scale loads")),
        ({"Reactions": [reaction("R", "A", "", "99")]}, ("stops in the run", "negative count")),
        ({"Rules": [rule(None, "A - B", "algebraicRule")]}, ("refused", "algebraic rule")),
    ],
)
def test_each_failure_has_its_cause(tmp_path, parts, finding):
    path = tmp_path / "model.xml"
    path.write_text(document(**parts))
    assert biomodels_census.examine(path)[:2] == finding


@pytest.mark.parametrize(
    ("outcomes", "verdict"),
    [
        (["agrees", "agrees", "refused"], None),
        (["agrees", "refused"], "agrees: 1, of at least 2"),
        *((["agrees", "agrees", fault], f"{fault}: 1") for fault in census.FAULTS),
    ],
)
def test_a_census_fails_below_its_floor_or_on_any_fault(outcomes, verdict):
    assert census.verdict(map(census.Finding, outcomes), "agrees", 2) == verdict


@pytest.mark.parametrize(("rate", "outcome"), [("mratio(1,2,3)", "refused"), ("k", "fails")])
def test_only_known_causes_excuse_a_network(tmp_path, rate, outcome):
    path = tmp_path / "model.net"
    path.write_text(
        f"begin species\n1 A 1\nend species\nbegin reactions\n1 1 0 {rate}\nend reactions"
    )
    assert net_census.examine(path).outcome == outcome
