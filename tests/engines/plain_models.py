"""Random models without axes."""

from hypothesis import strategies as st

import gillespie_dask as gd

SPECIES = ["A", "B", "C"]
FACTORS = [
    "k", "0.7", "k / 3 + 0.1", "boost", "total / 20", "1 / (1 + B)", "(A > 3)", "min(C, 4) / 2",
    "(2 if A < B else 0.5)", "abs(A - C) / 5", "sqrt(B)", "(not C or A and k)", "floor(A / 4)",
    "max(0, 12 - total)", "ceil(k)", "(A != B) + (B == C) + (A <= C)", "A^2 / 50",
    "tanh(C / 4)", "atan(A / 3)", "exp(-B / 7)", "log(2 + C) - log10(1 + C)", "(A / 5)^1.3",
]  # fmt: skip
TIME_FACTORS = ["(time >= 1)", "time / 2", "floor(time)", "(time > A / 4)", "abs(time - 1)"]
TIME_FACTORS += ["min(2, time * time)", "1 + sin(3 * time) * cos(A)"]
EVENTS = [
    {"at": [0.5, 1.5], "set": {"A": "A + 3", "k": "k / 2"}},
    {"when": "B > 7", "set": {"B": "floor(B / 2)", "C": "C + 1"}},
    {"when": "A == 0", "set": {"A": 2}, "fires_at_start": False},
    {"when": "time > 1 and C > 1", "set": {"C": "B"}, "values_from_trigger": True},
]
DRAWN_EVENTS = [
    {"every": 0.7, "draw": {"n": "binomial(A, 0.5)"}, "set": {"A": "A - n", "B": "B + n"}},
    {"when": "C > 5", "set": {"C": "poisson(2) if A else 0", "k": "uniform(1, 2)"}},
]
DELAYED_EVENTS = [
    {"when": "A > 4", "after": 0.4, "set": {"A": "floor(A / 2)", "k": 1}, "persistent": False},
    {"when": "B < 5", "after": "uniform(0, 1)", "set": {"C": "poisson(B)"},
     "values_from_trigger": True},
    {"at": [0, 1], "after": 0.5, "set": {"B": "B + 2"}},
    {"when": "time > 1 and A > C", "after": 0, "set": {"C": "C + 1"}},
]  # fmt: skip
BURSTS = ["", "geometric(mean=k) A", "(binomial(B, 0.2) if C > 2 else 1) C + ceil(k) B"]
DELAYS = ["0.5", "0", "gamma(shape=2, mean=k + 0.1)", "exponential(mean=1 / (1 + A)) + time / 9"]
STAYS = ["A -> B", "A -> 0", "B -> C", "C -> binomial(2, 0.4) C"]
sides = st.lists(st.sampled_from(SPECIES), max_size=2)


@st.composite
def models(draw, factors=FACTORS, events=(), bursts=(), delays=(), reactants=sides, make=gd.Model):
    reactions = {}
    for number in range(draw(st.integers(1, 6))):
        left, right = draw(reactants), draw(sides)
        rate = " * ".join(
            f"({f})" for f in draw(st.lists(st.sampled_from(factors), min_size=1, max_size=2))
        )
        burst = draw(st.sampled_from(bursts)) if bursts else ""
        brake = " * (total < 40)" if len(right) >= len(left) or burst else ""
        equation = f"{' + '.join(left)} -> {' + '.join(filter(None, [*right, burst]))}"
        delay = f" after {draw(st.sampled_from(delays))}" if delays and draw(st.booleans()) else ""
        propensity = f"mass_action({rate} / {4 ** len(left)}){brake}"
        reactions[f"r{number}"] = f"{equation} @ {propensity}{delay}"
    for number, stay in enumerate(
        draw(st.lists(st.sampled_from(STAYS), max_size=3)) if delays else ()
    ):
        reactions[f"s{number}"] = f"{stay} after {draw(st.sampled_from(delays))}"
    chosen = draw(st.lists(st.sampled_from(events), max_size=3)) if events else []
    return make(
        species={name: draw(st.integers(0, 12)) for name in SPECIES}
        | ({"B": "poisson(A + k)"} if bursts else {}),
        parameters={"k": 1.5, "boost": draw(st.sampled_from([2, {"steps": {0: 0, 0.8: 3, 2: 1}}]))},
        definitions={"total": "A + B + C", "share": "A / (total + 1) * boost"},
        reactions=reactions,
        events={f"e{number}": event for number, event in enumerate(chosen)},
    )


with_delays = models(
    FACTORS + TIME_FACTORS, EVENTS + DRAWN_EVENTS + DELAYED_EVENTS * 2, BURSTS, DELAYS
)
any_model = st.one_of(
    models(),
    models(events=EVENTS),
    models(FACTORS + TIME_FACTORS * 2, EVENTS),
    models(events=DRAWN_EVENTS, bursts=BURSTS),
    with_delays,
)
endings = st.sampled_from(
    [{}, {}, {"max_events": 25}, {"stop_when": "total > 25 or time > 2.2"}, {"stop_when": "C == 0"}]
)


def everything(model):
    return {"record": [*SPECIES, *model.reactions, *model.events, "share"], "peaks": ["A", "share"]}
