"""BioNetGen's named rate laws, as run_network evaluates them in a stochastic run."""

from typing import NamedTuple

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.algebra import TWO, add, call, divide, multiply, subtract
from gillespie_dask.expressions.trees import Expr


class Reactant(NamedTuple):
    """One reactant of a reaction, as two formulas in the file's units."""

    amount: Expr
    left: Expr  # the amount, less a molecule for each time that the species was named before


def named_law(law: str, constants: list[Expr], reactants: list[Reactant]) -> Expr:
    """Return the rate of an elementary, saturating, Hill or Michaelis-Menten reaction."""
    left = [reactant.left for reactant in reactants]
    match law, constants, reactants:
        case "Ele", [rate], _:
            return multiply(rate, *left)
        case "Sat", [rate], _:
            return rate
        case "Sat", [rate, *halves], _ if len(halves) <= len(reactants):
            saturated = [
                divide(reactant.left, add(half, reactant.amount))
                for reactant, half in zip(reactants, halves, strict=False)
            ]
            return multiply(rate, *saturated, *left[len(halves) :])
        case "Hill", [rate, half, exponent], [substrate, *_]:
            power = call("^", substrate.amount, exponent)
            return multiply(rate, divide(power, add(call("^", half, exponent), power)), *left[1:])
        case "MM", [turnover, michaelis], [substrate, enzyme]:
            return multiply(turnover, _complex(substrate.amount, enzyme.amount, michaelis))
    raise ModelError(
        f"the rate law {law} is not supported with {len(constants)} constants "
        f"and {len(reactants)} reactants"
    )


def _complex(substrate: Expr, enzyme: Expr, michaelis: Expr) -> Expr:
    """Return the root C of (S - C)(E - C) = Km C, in a form that does not cancel for a small Km."""
    total = add(substrate, enzyme)
    discriminant = add(
        call("^", subtract(substrate, enzyme), TWO),
        multiply(michaelis, add(michaelis, multiply(TWO, total))),
    )
    return divide(
        multiply(TWO, substrate, enzyme), add(total, michaelis, call("sqrt", discriminant))
    )
