"""One network, 2 A <-> B, in the form that each tool exports it, against its master equation.

benchmarks/exporters checks such forms against the tools themselves.
"""

import re

import libsbml
import numpy as np
import pytest
from importing import rates
from sbml_text import dissolved, document, reaction, species, unit
from scipy import stats

import gillespie_dask as gd

START, PAIRING, PARTING = 4, 0.3, 0.5  # the propensities are 0.3 A (A - 1) and 0.5 B
REPLICATES = 4_000


def two_reactions(pairing, parting, **attributes):
    return [
        reaction("pair", {"A": 2}, "B", pairing, **attributes),
        reaction("part", "B", {"A": 2}, parting, **attributes),
    ]


def pysb():
    """One net law with the symmetry factor, and a reactant listed twice with no stoichiometry."""
    net = reaction("r0", "A", "B", "-(off * B) + 0.5 * on * A^2", reversible=True)
    net = re.sub(r'<speciesReference species="(.)".*?Reference>', r'<ref species="\1"/>', net)
    net = net.replace('<ref species="A"/>', '<ref species="A"/>' * 2)
    return document(
        parameters={"on": 2 * PAIRING, "off": PARTING},
        Species=[species("A", START), species("B", 0)],
        Reactions=[net.replace("<ref ", "<speciesReference ")],
    )


def gillespy2(volume, pairing="k * A * (A - 1) / cell"):
    """Propensities that are marked reversible, and counts that are declared as moles."""
    moles = {"substanceUnits": "mole", "hasOnlySubstanceUnits": False}
    text = document(
        size=volume,
        parameters={"k": PAIRING * volume, "r": PARTING},
        Species=[species("A", START, **moles), species("B", 0, **moles)],
        Reactions=two_reactions(pairing, "r * B", reversible=True),
    )
    return text.replace("cell", "vol").replace('id="m"', 'name="m"')


def bioscrape(model_id, pairing):
    """Counts as concentrations, in a compartment that no law reads."""
    return document(
        size=1e-6,
        parameters={"k": PAIRING, "r": PARTING},
        Species=[dissolved("A", START, substanceUnits="mole"), dissolved("B", 0)],
        Reactions=two_reactions(pairing, "r * B"),
    ).replace('id="m"', f'id="{model_id}"')


def copasi(molecules, substance):
    """A deterministic reversible law in concentrations, in a volume of 2."""
    law = "cell * (k1 * A^2 - k2 * B)"
    local = {"k1": PAIRING * 2 * molecules, "k2": PARTING}
    return document(
        size=2,
        model={"substanceUnits": "substance"},
        UnitDefinitions=[substance],
        Species=[dissolved("A", START / 2 / molecules), dissolved("B", 0)],
        Reactions=[reaction("pair", {"A": 2}, "B", law, local=local, reversible=True)],
    )


BIONETGEN = f"""begin parameters
1 on {2 * PAIRING}
2 off {PARTING}
end parameters
begin species
1 A {START}
2 B 0
end species
begin reactions
1 1,1 2 0.5*on
2 2 1,1 off
end reactions"""

EXPORTS = {
    "PySB": (pysb(), "sbml", {}),
    "BioNetGen": (BIONETGEN, "net", {}),
    "GillesPy2": (gillespy2(1), "sbml", {}),
    "GillesPy2, volume 2": (gillespy2(2), "sbml", {}),
    "GillesPy2, with keywords": (
        gillespy2(2),
        "sbml",
        {"molecules_per_unit": 1, "ignore_sizes": True},
    ),
    "bioscrape": (bioscrape("bioscrape_generated_model_1", "k * A * (A - 1)"), "sbml", {}),
    "BioCRNpyler": (bioscrape("biocrnpyler_1", "k * A^2"), "sbml", {}),
    "COPASI, items": (copasi(1, unit("substance", "item")), "sbml", {}),
    "COPASI, moles": (
        copasi(6e14, unit("substance", "mole", -9)),
        "sbml",
        {"molecules_per_unit": 6e14},
    ),
}


def exact(pairing):
    """The chances of 0, 1 and 2 pairs at time 0.5."""
    reactions = {"pair": f"2 A -> B @ {pairing} * A * (A - 1)", "part": f"B -> 2 A @ {PARTING} * B"}
    law = gd.master_equation(gd.Model(species={"A": 4, "B": 0}, reactions=reactions), times=[0.5])
    return law.gillespie.distribution("B")["probability"].values


@pytest.mark.parametrize("tool", EXPORTS)
def test_an_export_has_its_tools_distribution(tool):
    text, format, keywords = EXPORTS[tool]
    model = gd.loads(text, format, **keywords)
    ds = gd.Ensemble(model, times=[0.5], replicates=REPLICATES, seed=1).run(engine="numpy")
    seen = np.bincount(ds.counts.sel(species="B").values.ravel(), minlength=3)
    assert stats.chisquare(seen, REPLICATES * exact(PAIRING)).pvalue > 1e-3
    assert stats.chisquare(seen, REPLICATES * exact(1.2 * PAIRING)).pvalue < 1e-3


@pytest.mark.parametrize(("law", "rate"), [("A * A", 16), ("A - B", 4), ("9 - B", 9)])
def test_a_propensity_of_gillespy2_is_neither_corrected_nor_split(law, rate):
    assert rates(gd.loads(gillespy2(2, law), "sbml")) == {"pair": rate, "part": 0}


@pytest.mark.parametrize(
    ("edit", "options"),
    [
        (("", ""), {"ignore_sizes": False}),
        (('name="m"', 'id="m"'), {}),
        (("vol", "cell"), {}),
        (('reversible="true"', 'reversible="false"'), {}),
    ],
)
def test_a_file_that_is_not_quite_gillespy2s_is_read_by_the_standard(edit, options):
    text = gillespy2(2, "A").replace(*edit)
    with pytest.raises(gd.Error, match="declared in mole"):
        gd.loads(text, "sbml", **options)
    assert rates(gd.loads(text, "sbml", molecules_per_unit=1, **options))["pair"] == START / 2


def test_saved_sbml_has_the_unit_by_which_copasi_knows_a_stochastic_model(tmp_path):
    gd.loads(BIONETGEN, "net").save(tmp_path / "model.xml")
    saved = libsbml.readSBMLFromFile(str(tmp_path / "model.xml"))
    units = saved.getModel().getUnitDefinition("substance").getListOfUnits()
    assert [part.isItem() for part in units] == [True]
    assert not any(item.getReversible() for item in saved.getModel().getListOfReactions())
