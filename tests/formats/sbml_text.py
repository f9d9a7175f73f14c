"""Small SBML documents, written out from infix formulas."""

import libsbml

DISTRIB = 'xmlns:d="http://www.sbml.org/sbml/level3/version1/distrib/version1" d:required="true"'


def math(formula):
    if formula.startswith("<"):
        return f'<math xmlns="http://www.w3.org/1998/Math/MathML">{formula}</math>'
    tree = libsbml.parseL3Formula(formula)
    assert tree is not None, libsbml.getLastParseL3Error()
    return libsbml.writeMathMLToString(tree).partition("?>")[2]


def element(tag, body="", **attributes):
    pairs = (
        f' {key}="{str(value).lower() if isinstance(value, bool) else value}"'
        for key, value in attributes.items()
        if value is not None
    )
    return f"<{tag}{''.join(pairs)}>{body}</{tag}>"


def listed(name, items):
    return element(f"listOf{name}", "".join(items)) if items else ""


def species(id, amount=None, **attributes):
    defaults = {"hasOnlySubstanceUnits": True, "boundaryCondition": False, "constant": False}
    attributes = {"compartment": "cell", **defaults, **attributes}
    return element("species", id=id, initialAmount=amount, **attributes)


def dissolved(id, concentration, **attributes):
    return species(
        id, initialConcentration=concentration, hasOnlySubstanceUnits=False, **attributes
    )


def reaction(id, reactants, products, law, *, local=None, reversible=False, **attributes):
    def side(name, counts):
        counts = dict.fromkeys(counts, 1) if isinstance(counts, str) else counts
        references = [
            element(
                "speciesReference", species=s, stoichiometry=n, constant=True, id=f"{id}{name}{s}"
            )
            for s, n in counts.items()
        ]
        return listed(name, references)

    parameters = [element("localParameter", id=k, value=v) for k, v in (local or {}).items()]
    body = side("Reactants", reactants) + side("Products", products)
    if law:
        body += element("kineticLaw", math(law) + listed("LocalParameters", parameters))
    return element("reaction", body, id=id, reversible=reversible, **attributes)


def rule(variable, formula, kind="assignmentRule"):
    return element(kind, math(formula), variable=variable)


def initially(symbol, formula):
    return element("initialAssignment", math(formula), symbol=symbol)


def function(id, formula):
    return element("functionDefinition", math(formula), id=id)


def event(id, when, assign, *, initial=True, persistent=True, from_trigger=True, **formulas):
    body = element("trigger", math(when), initialValue=initial, persistent=persistent)
    body += "".join(element(tag, math(formula)) for tag, formula in formulas.items())
    body += listed("EventAssignments", [rule(*pair, "eventAssignment") for pair in assign.items()])
    return element("event", body, id=id, useValuesFromTriggerTime=from_trigger)


def unit(id, kind, scale=0):
    part = element("unit", kind=kind, exponent=1, scale=scale, multiplier=1)
    return element("unitDefinition", listed("Units", [part]), id=id)


def document(*, size=1, parameters=None, version=2, root="", model=None, **lists):
    """Each further keyword names a list, as `Species` stands for `listOfSpecies`."""
    lists = {
        "Compartments": [
            element("compartment", id="cell", size=size, spatialDimensions=3, constant=False)
        ],
        "Species": [species("A", 50), species("B", 50)],
        "Parameters": [
            element("parameter", id=name, value=value, constant=False)
            for name, value in (parameters or {}).items()
        ],
        **lists,
    }
    body = "".join(listed(name, items) for name, items in lists.items())
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f'<sbml xmlns="http://www.sbml.org/sbml/level3/version{version}/core" level="3" '
        f'version="{version}" {root}>\n{element("model", body, id="m", **(model or {}))}\n</sbml>\n'
    )
