import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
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


CELL = """model cell()
  make: => X; k * j
  k = 1; j = 1; X = 0
end
"""


def test_what_is_set_on_a_submodel_from_outside_holds():
    model = gd.loads(CELL + "A: cell(); B: cell(); B.k = 3; B.X = 7; A.j := 2 * B.X", "antimony")
    assert model.species == {"A__X": 0, "B__X": 7}
    assert rates(model) == {"A__make": 14, "B__make": 3}


def test_submodels_nest_and_their_names_meet_no_others():
    text = (
        CELL
        + """model tissue()
      X: cell()
      X.k = 2
    end
    T: tissue(); U: tissue(); T.X.j = 5; T_X_j = 100; delete U.X.make
    """
    )
    model = gd.loads(text, "antimony")
    assert list(model.species) == ["T__X__X", "U__X__X"]
    assert rates(model) == {"T__X__make": 10}


def test_pasted_text_and_prose_change_nothing():
    plain = CELL + "B: cell()\nB.k = 3\n"
    prose = plain.replace("B.k", 'B.X is "the end of model β"\nB.k').replace(" = ", "\xa0=\t")
    assert gd.loads(prose, "antimony") == gd.loads(plain, "antimony")


WORDS = re.findall(r"\w+|.|\n", CELL + "B: cell(); B.k = 3 /* a\nb */ + 1\nJ: -> B.X; 1 - B.X\n")


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, len(WORDS) - 1), st.sampled_from(["", '"', "é", "gamma", *WORDS]))
def test_damaged_text_is_a_model_or_a_clean_error(place, word):
    try:
        model = gd.loads("".join([*WORDS[:place], word, *WORDS[place + 1 :]]), "antimony")
    except gd.Error:
        return
    assert gd.Model(**model.to_dict()) == model


def test_text_that_crashes_the_library_is_a_clean_error():
    unfinished = CELL.replace("end", "") + "B: cell(); B.k = 3\nJ: -> B.X; 1 - B.X"
    with pytest.raises(gd.Error, match="crashed on this text.*missing `end`"):
        gd.loads(unfinished, "antimony")


def test_a_declaration_may_read_its_own_earlier_items():
    text = "species A = max(2, 1), B = 3 * A, C; C = B; at time > 1: A = 0, B = B + 1"
    assert gd.loads(text, "antimony").species == {"A": 2, "B": 6, "C": 6}


def test_a_comment_over_lines_does_not_end_a_statement():
    text = "J: A => ; k * A /* one\ntwo */ * 2\nA = 5; k = 3\n"
    assert rates(gd.loads(text, "antimony")) == {"J": 30}
    with pytest.raises(gd.Error, match="line 4"):
        gd.loads(text + "A = = 1", "antimony")


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("J: I => R; gamma * I\nI = 1\ngamma = 1", "line 3: gamma"),
        ("J: I => R; gamma * I", "gamma"),
        ("J: I => R; k * time\nk = 2 * pi; delay = 3", "line 2: delay"),
        ("J: gene => gene + M; 1", "gene"),
        ("J: A => DNA; 1", "DNA"),
        ("species A, end", "end"),
        ("exp: A => B; 1", "exp"),
        ("pi := 3", "pi"),
    ],
)
def test_a_reserved_word_is_called_that(text, word):
    with pytest.raises(gd.Error, match=f"{word} is a reserved word"):
        gd.loads(text, "antimony")


@pytest.mark.parametrize("text", ["species A = = 1", "at time > pi: A = (", "x = exp(1) +* time"])
def test_other_faults_are_not_blamed_on_a_word(text):
    with pytest.raises(gd.Error, match="not valid Antimony"):
        gd.loads(text, "antimony")


def test_text_loads_like_a_file(load_text):
    assert gd.loads(MODEL, "antimony") == load_text(MODEL, ".ant")
    with pytest.raises(gd.Error, match="use gd.loads"):
        gd.load(MODEL)
    with pytest.raises(gd.Error, match="did you mean 'antimony'"):
        gd.loads(MODEL, "Antimony")


DOUBLING = "model m0()\n x = 1\nend\n" + "".join(
    f"model m{n}()\n a: m{n - 1}()\n b: m{n - 1}()\nend\n" for n in range(1, 40)
)
REFUSED = {
    "line 2": "A = 1\nA -> ; ;; )\n",
    "rate rule for x: x is needed, but has no finite value": "x' = 1",
    "molecules_per_unit": "unit substance = 1e-3 mole; species A = 1",
    "draws random numbers": "species A = 1; k := normal(0, 1)",
    "at least one entry under 'species'": "",
    "line 2: the character 'β'": "A = 1 # β\nβ = 2",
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


@pytest.mark.parametrize("amount", ["10", "5 * 2", "n; n = 10", "5 * v"])
def test_the_value_of_a_substance_only_species_is_an_amount(amount):
    text = f"compartment v = 2; substanceOnly species X in v; species Y in v = 10; X = {amount}"
    assert gd.loads(text, "antimony").species == {"X": 10, "Y": 20}


def test_a_submodel_may_stand_beside_its_name_with_an_underscore():
    text = "model part()\n species X = 3\nend\nA: part(); A.X = 4; A_ = 2"
    model = gd.loads(text, "antimony")
    assert (list(model.species.values()), model.parameters["A_"]) == ([4], 2)


def test_a_library_that_does_not_finish_is_a_clean_error(monkeypatch):
    monkeypatch.setattr("gillespie_dask.formats.antimony.reader.MAX_SECONDS", 0.001)
    with pytest.raises(gd.Error, match="did not finish"):
        gd.loads("species A = 1", "antimony")
