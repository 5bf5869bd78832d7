from semicot_jax.labeling import entailment


def test_entailment_does_not_chain_clusters_together():
    answers = [2, 0, 0, 0, 1, 1, -1]
    assert entailment.pairs(answers) == [(0, 1), (0, 2), (1, 2)]
    assert entailment.merge(answers, {(0, 1), (1, 2)}) == [2, 0, 0, 0, 0, 0, -1]
