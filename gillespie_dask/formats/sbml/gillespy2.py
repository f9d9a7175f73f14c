"""GillesPy2 exports propensities of counts, but declares its species as concentrations in moles."""

from typing import Any


def is_from_gillespy2(model: Any) -> bool:
    """Return True if a file shows every habit of GillesPy2's exporter, which leaves no mark."""
    compartments = [
        (compartment.getId(), compartment.getName(), compartment.getUnits())
        for compartment in model.getListOfCompartments()
    ]
    return bool(
        (model.getLevel(), model.getVersion()) == (3, 2)
        and compartments == [("vol", "", "")]
        and not (model.isSetId() or model.getNumUnitDefinitions() or model.getSubstanceUnits())
        and not model.getNumInitialAssignments()
        and model.getNumSpecies()
        and all(map(_is_plain_species, model.getListOfSpecies()))
        and all(map(_is_plain_reaction, model.getListOfReactions()))
    )


def declare_counts(model: Any) -> None:
    """Mark the species as counts. The compartment keeps its size, which laws read as `vol`."""
    for species in model.getListOfSpecies():
        species.setHasOnlySubstanceUnits(True)
        species.setSubstanceUnits("item")


def _is_plain_species(species: Any) -> bool:
    flags = species.getHasOnlySubstanceUnits(), species.getBoundaryCondition(), species.isSetName()
    return species.getSubstanceUnits() == "mole" and species.isSetInitialAmount() and not any(flags)


def _is_plain_reaction(reaction: Any) -> bool:
    return reaction.getReversible() and not (reaction.getNumModifiers() or reaction.isSetName())
