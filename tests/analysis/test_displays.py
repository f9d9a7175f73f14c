import numpy as np

import gillespie_dask as gd

MARKUP = "<b>&"


def test_a_model_shows_its_reactions(seir):
    assert repr(seir).startswith("Model: 4 species, 3 reactions")
    assert "infection: S -> E @ beta * S * I / N" in repr(seir)
    assert "infection: S -&gt; E" in seir._repr_html_()


def test_an_ensemble_shows_what_it_computes(seir):
    ensemble = gd.Ensemble(
        seir,
        times=range(5),
        replicates=2000,
        seed=7,
        sweep={"beta": [0.1, 0.2]},
        parameters={"gamma": np.full(2000, 0.1)},
        stop_when="I < 1",
    )
    for part in ("2,000 replicates at 2 sweep", "beta: 0.1, 0.2", "gamma varies along replicate"):
        assert part in repr(ensemble)
    assert "I &lt; 1" in ensemble._repr_html_()


def test_names_are_escaped(tmp_path):
    model = gd.Model(
        axes={"a": [MARKUP]}, species={"X[a]": 1}, reactions={"r[a]": "X[a] -> 0 @ X[a]"}
    )
    ensemble, store = gd.Ensemble(model, times=[1], replicates=1), tmp_path / f"{MARKUP}\x1b"
    ensemble.run(store, engine="numpy")
    for shown in (model, ensemble, gd.status(store)):
        assert MARKUP in repr(shown)
        assert "\x1b" not in repr(shown)
        assert "&lt;b&gt;&amp;" in shown._repr_html_()
        assert MARKUP not in shown._repr_html_()


def test_a_huge_model_has_a_small_display():
    model = gd.Model(
        axes={"a": range(1000)},
        species={"X[a]": 1},
        definitions={"N": "sum(X[b] for b in a)"},
        reactions={"r[a]": "X[a] -> 0 @ X[a]"},
    )
    for shown in (model, gd.Ensemble(model, times=range(1000), replicates=10**9)):
        assert "992 more" in repr(shown)
        assert len(repr(shown)) < len(shown._repr_html_()) < 3000
