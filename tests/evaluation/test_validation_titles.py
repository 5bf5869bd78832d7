"""The log tells apart the passes that choose the demonstrations."""

from semicot_jax.answers import TASKS
from semicot_jax.config import load_settings
from semicot_jax.evaluation.demonstrations import choose_demonstrations
from semicot_jax.generation.generator import Generator
from semicot_jax.generation.local import LocalBackend
from semicot_jax.labeling.demonstrations import STRATEGIES, Candidate
from semicot_jax.records import Chain, Question, Sampled
from semicot_jax.runtime.progress import progress


class Announcing(Generator):
    def generate(self, name, questions, **_):
        with progress(name, 0, len(questions), "questions"):
            return [Sampled(question, (Chain("The answer is 3."),)) for question in questions]


def test_each_pass_names_its_strategy(capsys):
    settings = load_settings("custom")
    teacher = Announcing(settings, TASKS["number"], LocalBackend(settings, "teacher"))
    solved = [Question(n, f"Add {n} apples.", answer="3", chain="It is 3.") for n in range(3)]
    choose_demonstrations(teacher, [Candidate(0, each) for each in solved[1:]], solved[:1])
    assert capsys.readouterr().err.splitlines() == [
        f"validation (strategy {name}): 0/1 questions" for name in ("few_shot", *STRATEGIES)
    ]
