import sys

import pytest
from importing import changes, rates

import gillespie_dask as gd

MODEL = """// import "nothing.ant" is only a comment here
model pair()
  compartment cell = 2
  species A in cell = 5, B in cell = 0, $S in cell = 1
  swap: A -> B; cell * (kf * A - kr * B)  # both ways
  feed: S => A; S
  /* two rate
     constants */
  kf = 3; kr = kf / 2
  feed is "nuclear import"
  dose: at time > 4: A = 1
end
"""


@pytest.mark.parametrize("extension", [".ant", ".txt", ".antimony"])
def test_a_model_is_read_through_sbml(load_text, extension):
    model = load_text(MODEL, extension)
    assert model.species == {"A": 10, "B": 0, "S": 2}
    assert rates(model, B=4) == {"swap_forward": 30, "swap_backward": 6, "feed": 1}
    assert changes(model)["feed"] == {"A": 1}
    assert model.events == ("dose",)


def test_windows_files_load_like_clean_ones(load_text):
    assert load_text("\ufeff" + MODEL.replace("\n", "\r\n"), ".ANT") == load_text(MODEL, ".ant")


def test_a_species_with_no_value_starts_empty(load_text):
    model = load_text("S1 -> S2 + S3; k1 * S1; k1 = 0.5; S1 = 10; S3 = 2 * S1", ".ant")
    assert model.species == {"S1": 10, "S2": 0, "S3": 20}


def test_a_compartment_with_no_size_has_size_one(load_text):
    text = "compartment c, d; d = 3; species A in c = 10, B in d = 2; J: A => B; c * A"
    model = load_text(text, ".ant")
    assert (model.species, rates(model)) == ({"A": 10, "B": 6}, {"J": 10})


def test_a_mass_action_ratio_may_be_a_rule(load_text):
    model = load_text("J: A -> B; A * (1 - ratio / 2); ratio := B / A; A = 0; B = 6", ".ant")
    assert rates(model) == {"J_forward": 0, "J_backward": 3}


def test_submodels_are_written_out(load_text):
    text = """
    model decay(X, k)
      J: X => ; k * X
      k = 1
    end
    model *both()
      species A = 4
      slow = 2
      first: decay(A, slow)
      second: decay(A)
    end
    """
    model = load_text(text, ".ant")
    assert rates(model) == {"first__J": 8, "second__J": 4}


DOUBLING = "model m0()\n x = 1\nend\n" + "".join(
    f"model m{n}()\n a: m{n - 1}()\n b: m{n - 1}()\nend\n" for n in range(1, 40)
)
REFUSED = {
    "line 2": "A = 1\nA -> ; ;; )\n",
    "rate rule": "species A = 1; A' = -A",
    "event delay": "species A = 1; at 2 after time > 1: A = 0",
    "molecules_per_unit": "unit substance = 1e-3 mole; species A = 1",
    "package 'distrib'": "species A = 1; k = normal(0, 1)",
    "at least one entry under 'species'": "",
    "NUL": "species A = 1\0; A => ; A",
    "limit of 1,000 copies": DOUBLING,
    "modules nest deeper": DOUBLING.replace(" b: ", " # "),
    "limit of 200,000 names": "".join(f"x{n + 1} := x{n} + x{n}\n" for n in range(40)),
    "limit of 100 levels": "x = " + "(" * 999 + "1" + ")" * 999,
    "limit of 5,000 operators": "x = 1" + " - 1" * 99_999,
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause(load_text, message):
    with pytest.raises(gd.Error, match=message):
        load_text(REFUSED[message], ".ant")


@pytest.mark.parametrize("statement", ['import "{}"', 'x = 1; import"{}"', 'import /* */ "{}"'])
def test_other_files_are_never_read(load_text, tmp_path, statement):
    other = tmp_path / "other.ant"
    other.write_text(MODEL)
    with pytest.raises(gd.Error, match="import is not supported"):
        load_text(statement.format(other), ".ant")


def test_a_missing_library_gives_the_install_command(load_text, monkeypatch):
    monkeypatch.setitem(sys.modules, "antimony", None)
    with pytest.raises(ImportError, match="pip install antimony"):
        load_text(MODEL, ".ant")
