"""What the user is told when the integrator of variables cannot go on."""

from collections.abc import Collection

from gillespie_dask.expressions.trees import is_hidden
from gillespie_dask.problem.failures.culprits import Culprits
from gillespie_dask.problem.prepare.problem import Problem, meaning_of

NEGATIVE = (
    "{reaction} would make the count of {name} negative; its propensity must be 0 when none is "
    "left, as mass_action's is"
)
STUCK = (
    "{name} blows up, or changes too abruptly for the integrator to go on{by_reaction}; "
    "look for a rate that grows without bound or divides by zero"
)
STEPS = (
    "the integrator would pass {limit} between two output times, held back by {name}"
    "{by_reaction}. If the model is not running away or switching without end, raise that limit"
)
FADED = (
    "the count of {name} has faded too far for the integrator to follow, and now grows back, so "
    "the time of its return is unknown. In an exact ensemble it would have died out: let an event "
    "set it to 0 when it is below 1, or add a small inflow that brings it back"
)


def describe_flow(culprits: Culprits, number: int, rate: float) -> tuple[str, Collection[str]]:
    """Say which rate is invalid. Return that, and the names that are relevant to it."""
    flow = culprits.flow(number)
    relevant = {*(target.name for target in flow.changes), *culprits.read_by(flow.rate)}
    if flow.is_signed:
        return f"the rate of variable {flow.name} is {rate}; it must be finite", relevant
    what = "the rate of products from" if flow.is_of_products else "the propensity of"
    return f"{what} reaction {flow.name} is {rate}; it must be finite and not negative", relevant


def describe_variable(
    problem: Problem, message: str, variable: int, flow_number: int
) -> tuple[str, Collection[str]]:
    """Fill in a message on a variable and its strongest flow. Return it, and the relevant names."""
    culprits = Culprits(problem)
    name = "the total propensity"
    if variable < problem.variables.count:
        name = culprits.in_state(problem.species.count + variable)
    flow = culprits.flow(flow_number) if flow_number >= 0 else None
    reaction = "" if flow is None or flow.is_signed else f"reaction {flow.name}"
    option = "max_interval_steps" if problem.options.reports_means else "max_interval_events"
    text = message.format(
        name=meaning_of(name) if is_hidden(name) else name,
        reaction=reaction,
        by_reaction=reaction and f", most of all through {reaction}",
        limit=f"{option}={problem.options.limits.max_interval_events:,}",
    )
    return text, {name}


def describe_endless_crossings(problem: Problem) -> str:
    """Say that conditions on variables change without end."""
    assert problem.equations is not None
    text = Culprits(problem).text
    conditions = "; ".join(text(changed.args[0]) for changed in problem.equations.thresholds)  # type: ignore[union-attr]
    return (
        f"a condition changes again and again with no time between, as when an event puts a "
        f"value back on its threshold, or two events have the same one; leave a gap in: "
        f"{conditions[:300]}"
    )
