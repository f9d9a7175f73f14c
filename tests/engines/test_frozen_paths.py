"""Paths that users have stored must replay in every later version."""

import gillespie_dask as gd
from gillespie_dask.engines.methods import REVISIONS


def test_the_direct_method_gives_the_path_that_op_engine_gives(engine):
    reactions = {"infect": "S -> I @ 0.2 * S", "recover": "I -> S @ 0.1 * I"}
    model = gd.Model(species={"S": 90, "I": 10}, reactions=reactions)
    ds = gd.Ensemble(model, times=range(11), replicates=[2**40 + 3], seed=2026).run(engine=engine)
    assert ds.counts.values[0, :, 0].tolist() == [90, 75, 63, 57, 49, 44, 35, 37, 37, 32, 26]


def test_a_change_to_the_paths_of_the_rejection_method_raises_its_revision(examples):
    event_counts_by_revision = {1: [[2857, 2734, 3074], [2010, 5474, 4245]]}
    options = {"replicates": 3, "seed": 1, "method": "rejection"}
    ensembles = [
        gd.Ensemble(gd.load(examples / file), times=[t_end], **options)
        for file, t_end in (("vilar.yaml", 1), ("age_seir.yaml", 50))
    ]
    found = [ensemble.run().event_count.values.tolist() for ensemble in ensembles]
    assert found == event_counts_by_revision[REVISIONS["rejection"]]
