import collections

import pytest

from semicot_jax.model.pretrained import open_model
from semicot_jax.training.batches import (
    Mixture,
    WeightedGroup,
    common_prefix,
    pack,
    take,
    without_copies,
)
from semicot_jax.training.examples import Example, annotated, encode


def example(name, length=4):
    return Example((name,) * length, 1)


@pytest.fixture(scope="module")
def tokenizer(tiny_llama):
    return open_model(str(tiny_llama[0])).tokenizer


def learned(example):
    [(batch, _)] = pack([WeightedGroup((example,), 1.0)], [(1, 128)])
    return batch.targets[batch.weights > 0].tolist()


def test_the_common_prefix_stops_at_a_difference_or_before_the_last_token_of_a_prompt():
    def common(*examples):
        return common_prefix([WeightedGroup((Example(*each),), 1.0) for each in examples])

    assert common(((1, 2, 3, 4, 5), 4), ((1, 9, 3, 4, 5), 4)) == 1
    assert common(((1, 2, 3, 4, 5), 4), ((1, 2, 3, 4, 5), 3)) == 2
    assert common(((1, 2, 3), 1)) == 0


def test_an_example_that_repeats_in_a_batch_is_computed_once_with_all_its_weight():
    groups = Mixture([[(example(n),)] for n in (5, 6, 7)], [], 1).batch(0, 7, 0.0, 0.0, (0,))
    counts = collections.Counter(each.group for each in groups)
    merged = {each.group: each.weight for each in without_copies(groups)}
    assert len(without_copies(groups)) == 3
    [(batch, _)] = pack(without_copies(groups), [(1, 128)], room=7)
    assert batch.tokens.shape == pack(groups, [(1, 128)])[0][0].tokens.shape
    assert merged == pytest.approx({group: count / 21 for group, count in counts.items()})


def test_the_end_token_is_learned_where_it_is_also_padding(tokenizer):
    assert tokenizer.inner.pad_token_id == tokenizer.inner.eos_token_id == 0
    assert tokenizer.decode(learned(encode(tokenizer, "Q: x\nA:", " 7")), True) == " 7<|endoftext|>"
    turns = [{"role": "user", "content": "x"}]
    assert tokenizer.decode(learned(encode(tokenizer, turns, "7")), True) == "7<|im_end|>"


def test_the_mask_is_right_where_the_parts_tokenize_differently_together(tokenizer):
    prompt, completion = "Ada h", "as 3"
    alone = tokenizer.encode_prompt(prompt)
    assert tokenizer.encode_prompt(prompt + completion)[: len(alone)] != alone
    encoded = encode(tokenizer, prompt, completion)
    assert list(encoded.tokens[: encoded.prompt_length]) == alone
    assert tokenizer.decode(learned(encoded)) == completion


@pytest.mark.parametrize("count", [3, 4])
def test_each_epoch_shows_each_question_once_from_any_starting_step(count):
    """With 3 per step, steps begin on epoch boundaries; with 4 they straddle them."""
    questions = [[example(i)] for i in range(6)]
    backwards = [take(questions, count, step, (0,)) for step in reversed(range(18 // count + 1))]
    seen = [e.tokens[0] for batch in reversed(backwards) for e in batch]
    epochs = [seen[start : start + 6] for start in (0, 6, 12)]
    assert all(sorted(epoch) == list(range(6)) for epoch in epochs)
    assert epochs[0] != epochs[1] != epochs[2]


def test_questions_count_alike_however_many_chains_they_kept():
    questions = [[example(0)], [example(1), example(2), example(3)]]
    seen = collections.Counter(e.tokens[0] for e in take(questions, 12, 0, (0,)))
    assert seen == {0: 6, 1: 2, 2: 2, 3: 2}


def test_the_unlabeled_loss_is_divided_by_all_unlabeled_questions():
    mixture = Mixture([[(example(0, 5),)]], [[(example(1, 3),)], [(example(1, 9),)]], pool_size=10)
    totals = collections.Counter()
    for (taken,), weight, _ in mixture.batch(0, 8, 0.75, 2.0, (0,)):
        totals[taken.tokens[0]] += weight * (len(taken.tokens) - 1)
    assert totals == pytest.approx({0: 1.0, 1: 2.0 * 2 / 10})


def test_packing_leaves_little_padding_and_loses_nothing():
    examples = [WeightedGroup((example(i + 1, 20 + 7 * (i % 9)),), 1.0) for i in range(64)]
    [(batch, used)] = pack(examples, [(2, 256)])
    tokens = sum(len(e.tokens) - 1 for (e,), *_ in examples)
    assert (batch.segments[:used] > 0).sum() == batch.weights.sum() == tokens
    assert tokens / batch.segments[:used].size > 0.9


def test_a_long_example_lengthens_only_its_own_microbatch():
    def packed(*lengths):
        groups = [WeightedGroup((example(i + 1, n + 1),), 1.0) for i, n in enumerate(lengths)]
        found = pack(groups, [(2, 16), (2, 64), (2, 256)])
        tokens = collections.Counter(t for b, used in found for t in b.tokens[:used].flat if t)
        assert tokens == {i + 1: n for i, n in enumerate(lengths)}
        return [batch.tokens.shape for batch, _ in found], [used for _, used in found]

    shapes, used = packed(*[16] * 40)
    assert used == [20, 0, 0]
    # The two long rows have room for 3 + 16 short examples, and the other 20 take short rows.
    assert packed(200, *[16] * 39) == (shapes, [10, 0, 1])
    assert packed(*[250] * 2, *[60] * 3, *[16] * 35) == (shapes, [16, 2, 1])


def test_annotates_the_answer_and_the_steps(tokenizer):
    plain = encode(tokenizer, "Q: x\nA:", " Half is 2.5 and 12. Then 12 it is, not 120.")
    notes, chain = (
        annotated(tokenizer, plain, "x", "12", 0).notes,
        plain.tokens[plain.prompt_length :],
    )
    assert tokenizer.decode(chain[notes.answer]).strip() == "12"
    assert set(notes.steps[notes.answer]) == {1}
    assert tokenizer.decode(chain[notes.steps == 0]) == " Half is 2.5 and 12."
    plain = encode(tokenizer, "Q: x\nA:", " It is 1200. The answer is 1,200.")
    notes = annotated(tokenizer, plain, "x", "1200", 0).notes
    assert tokenizer.decode(plain.tokens[plain.prompt_length :][notes.answer]).strip() == "1,200"


@pytest.mark.parametrize("weak", ["x", "a much longer prompt than the other one"])
def test_both_views_predict_a_chains_token_in_the_same_place(tokenizer, weak):
    examples = [
        annotated(tokenizer, encode(tokenizer, "Q: x y\nA:", c), weak, "", 0)
        for c in (" 7", " 8 9")
    ]
    [(batch, _)] = pack([WeightedGroup(tuple(examples), 1.0)], [(1, 128)])
    notes = batch.notes
    for segment, example in enumerate(examples, 1):
        chain = example.tokens[example.prompt_length :].tolist()
        seen = notes.weak_tokens[notes.weak_segments == segment].tolist()
        assert seen == tokenizer.encode_prompt(weak) + chain[:-1]
        assert batch.targets[(notes.weak_segments == segment) & notes.learned].tolist() == chain
