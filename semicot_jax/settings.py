"""The config's fields as frozen dataclasses, with their defaults and allowed values.

Each class explains its fields under `Attributes`. `--fields` and docs/fields.md are generated from
those entries, so write them for users.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

from semicot_jax import presets
from semicot_jax.records import AnswerType

Rule = tuple[Callable[[Any], bool], str]  # a test of a value, and what it asks for in words
POSITIVE: Rule = (lambda x: x > 0, "above 0")
NOT_NEGATIVE: Rule = (lambda x: x >= 0, "0 or more")
SHARE: Rule = (lambda x: 0 <= x <= 1, "from 0 to 1")
DROPOUT: Rule = (lambda x: 0 <= x < 1, "0 to below 1")
ALL_POSITIVE: Rule = (lambda xs: all(x > 0 for x in xs), "numbers above 0")
NONE_NEGATIVE: Rule = (lambda xs: all(x >= 0 for x in xs), "numbers of 0 or more")
# Each byte adds a state to the sampler's automaton, which has an entry for every token.
STOP_TEXTS: Rule = (
    lambda texts: all(texts) and len("".join(texts).encode(errors="replace")) <= 500,
    "without an empty text, and of at most 500 bytes together",
)

Arm = Literal[
    "zero_shot",
    "few_shot",
    "self_consistency",
    "semicot_demos",
    "plan_and_solve",
    "re_reading",
    "contrastive",
    "st_cot",
    "student_few_shot",
]
if TYPE_CHECKING:
    MethodName = str
else:
    MethodName = Literal[tuple(presets.METHODS)]
Shapes = Literal[
    "qwen3_8b",
    "qwen3_30b_a3b",
    "qwen3_5_9b",
    "qwen3_5_35b_a3b",
    "small_qwen3_moe",
    "small_qwen3_5",
    "small_qwen3_5_moe",
]
Chip = Literal["h100", "h200", "b200", "a100", "a100_40gb", "l40s", "v4", "v5e", "v5p", "v6e"]
ThinkingMode = Literal["auto", "on", "off", "legacy"]
Strategy = Literal["lowest_entropy", "random", "nearest", "auto_cot", "cosp"]
Grid = tuple[tuple[str, tuple[Any, ...]], ...]  # pairs of a field's dotted name and its values
Published = Literal[
    "gsm8k", "svamp", "multiarith", "aqua", "addsub", "singleeq", "commonsenseqa", "strategyqa"
]
FromModel = Literal[
    "sampling.temperature",
    "sampling.top_k",
    "sampling.top_p",
    "sampling.min_p",
    "sampling.presence_penalty",
    "sampling.max_new_tokens",
    "train.max_length",
    "evaluation.decoding",
]
PLANNED_STEPS = 200
# The fields of `sampling` that decode one chain greedily.
GREEDY: Mapping[str, Any] = {"num_chains": 1, "temperature": 0, "top_k": 0, "top_p": 1, "min_p": 0}


def field(default: Any, rule: Rule) -> Any:
    """Declares a field whose values must pass `rule`, besides having the field's type."""
    return dataclasses.field(default=default, metadata={"rule": rule})


def _function(names: Sequence[str]) -> Any:
    """Declares a field that names one of our functions, or one of the user's."""
    wanted = f"one of {', '.join(sorted(names))}, or MODULE:FUNCTION"
    return field(None, (lambda name: name in names or ":" in name, wanted))


def _answer_type() -> Any:
    """Declares the field that names one of our tasks, or one of the user's."""
    names = get_args(AnswerType)
    wanted = f"one of {', '.join(names)}, or MODULE:NAME"
    return field("number", (lambda name: name in names or ":" in name, wanted))


@dataclasses.dataclass(frozen=True)
class Model:
    """The teacher, and how every model of the run computes.

    Attributes:
        name: The teacher's name on the Hugging Face hub, or its folder.
        revision: The teacher's branch, tag or commit on the hub.
        dtype: The precision of the computation. `auto` is float32 on a CPU and bfloat16 elsewhere.
        chat: Use the model's chat template, if it has one.
        thinking: Whether the teacher and the student think before they reply. `auto` follows each
            model's own default, but turns Qwen3's thinking off if you set `sampling.max_new_tokens`
            below 2048. `legacy` keeps the prompts of workdirs from before this field.
        kernels: `auto` uses a fused attention kernel where it matches the plain attention and is
            faster on your device. `interpret_gpu` and `interpret_tpu` run those kernels slowly on
            a CPU, as a check.
        server: The base URL of an OpenAI-compatible server that serves `model.name`, such as
            `http://localhost:8000/v1`. If it is empty, the teacher runs on this job's devices.
    """

    name: str = "Qwen/Qwen3-4B-Instruct-2507"
    revision: str = "main"
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    chat: bool = True
    thinking: ThinkingMode = "auto"
    kernels: Literal["auto", "off", "interpret_gpu", "interpret_tpu"] = "auto"
    server: str = ""


@dataclasses.dataclass(frozen=True)
class Server:
    """How requests are sent to `model.server`.

    Attributes:
        concurrency: The largest number of requests that are in flight at once.
        timeout: The number of seconds after which a request counts as failed.
        retries: The number of times that a failed request is sent again.
    """

    concurrency: int = field(64, (lambda x: 0 < x <= 1024, "1 to 1024"))
    timeout: float = field(1800.0, POSITIVE)
    retries: int = field(8, NOT_NEGATIVE)


@dataclasses.dataclass(frozen=True)
class Mesh:
    """How the models are sharded. The devices that are left over run in data parallel.

    Attributes:
        model: The number of devices that share one copy of the weights (tensor parallelism).
        fsdp: The number of further shards of the student's weights and optimizer state in training.
        lockstep: Make all hosts sample together on one mesh, instead of each on its own devices.
    """

    model: int = field(1, POSITIVE)
    fsdp: int = field(1, POSITIVE)
    lockstep: bool = False


@dataclasses.dataclass(frozen=True)
class Columns:
    """Your files' names for the columns. An empty value means the field's own name.

    Attributes:
        id: The column that holds the question's id.
        question: The column that holds the question's text.
        choices: The column that holds the choices of a multiple-choice question.
        answer: The column that holds the gold answer.
        chain: The column that holds a worked example's chain of thought.
        chains: The column that holds a question's sampled chains.
    """

    id: str = ""
    question: str = ""
    choices: str = ""
    answer: str = ""
    chain: str = ""
    chains: str = ""

    @property
    def given(self) -> dict[str, str]:
        """The columns that have a name of the user's, by field."""
        return {field: name for field, name in dataclasses.asdict(self).items() if name}


@dataclasses.dataclass(frozen=True)
class Data:
    """Where the questions come from, and how many each split gets.

    Attributes:
        source: Read your `files`, use `generated` word problems, or read a published benchmark.
        path: The folder that holds a benchmark's published files.
        labeled: A file or dataset of questions with gold answers, and optionally with chains.
        unlabeled: A file or dataset of the questions to sample chains for, which is the pool.
        test: A file or dataset of questions with gold answers, used only for the evaluation.
        chains: A file, folder or glob of chains that were sampled elsewhere. It replaces
            `data.unlabeled`.
        questions: A file that supplies, by id, the question text or gold answer that the lines of
            a chains file lack.
        calibration: A chains file with gold answers, on which the gate's threshold is certified.
        open: A file or dataset of worked examples from other tasks, for methods that retrieve
            some. `drills` generates arithmetic drills instead.
        first_chains: Use only this many chains of each question in `data.chains`. None uses all.
        encoding: The encoding of your text files, such as `cp1252` or `utf-16`.
        answer_type: How answers are read and compared. `MODULE:NAME` names a `Task` of your own.
        difficulty: The number of arithmetic steps in a generated question.
        num_labeled: The number of labeled questions to use. None uses all.
        num_validation: The number of labeled questions to hold out for validation.
        num_calibration: The number of labeled questions on which the gate is certified. None uses
            those that demonstrations and validation do not need.
        num_unlabeled: The number of unlabeled questions to use. None uses all.
        num_test: The number of test questions to use. None uses all.
        split: With `templates`, no other split has a question of a test question's template, such
            as the same story with other numbers. With `random`, only exact copies are kept apart.
        test_seed: The seed that chooses the test questions, so that runs with different values of
            `seed` share them. None uses `seed`.
    """

    source: Literal["generated", "files", Published] = "files"
    path: str = ""
    labeled: str = ""
    unlabeled: str = ""
    test: str = ""
    chains: str = ""
    questions: str = ""
    calibration: str = ""
    open: str = ""
    first_chains: int | None = field(None, POSITIVE)
    columns: Columns = Columns()
    encoding: str = "utf-8"
    answer_type: str = _answer_type()
    difficulty: int = field(2, (lambda x: 1 <= x <= 6, "from 1 to 6"))
    num_labeled: int | None = field(None, NOT_NEGATIVE)
    num_validation: int = field(0, NOT_NEGATIVE)
    num_calibration: int | None = field(None, NOT_NEGATIVE)
    num_unlabeled: int | None = field(None, POSITIVE)
    num_test: int | None = field(None, NOT_NEGATIVE)
    split: Literal["random", "templates"] = "random"
    test_seed: int | None = field(None, NOT_NEGATIVE)


@dataclasses.dataclass(frozen=True)
class TaskFields:
    """What every prompt says about your task.

    Attributes:
        system: The system prompt. If it is empty, the model's chat template may supply its own.
        instruction: A text that follows each question.
        answer_format: The text with which a chain ends, such as `LABEL: {answer}`. The model is
            told to use it, demonstrations end with it, and answers are read from it first.
        labels: The classes of `data.answer_type=label`. If it is empty, they are the answers of
            the labeled questions.
    """

    system: str = ""
    instruction: str = ""
    answer_format: str = field(
        "", (lambda text: not text or text.count("{answer}") == 1, "text with one {answer} in it")
    )
    labels: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Sampling:
    """How chains are sampled. The fields that `from_model` lists follow the model unless set.

    Attributes:
        num_chains: K, the number of chains to sample for each question.
        temperature: The sampling temperature. 0 decodes greedily.
        top_k: Sample from only the k likeliest tokens. 0 samples from all.
        top_p: Sample from only the likeliest tokens that together have this probability.
        min_p: Sample from only the tokens whose probability is at least this share of the
            likeliest token's.
        presence_penalty: This is subtracted from the logit of each token that the chain has
            already used. Values up to 2 make a reasoning model repeat itself less. For Qwen3.5, the
            default is 1.5.
        stop: Texts that end a chain. The chain does not include them. On a command line, a
            backslash and `n` are a line break, and a text with a comma needs quotes of its own.
        max_new_tokens: The length limit of a chain, in tokens. For a model that thinks, the default
            is 16384, or half of its context if that is less. For one that reasons in its reply, as
            the default model does, it is 4096.
        thinking_budget: A thought that reaches this many tokens is closed, so that the model must
            reply. None lets it run to `sampling.max_new_tokens`.
        batch_size: The number of chains that each copy of the weights decodes at once. None
            chooses it from the free memory.
        early_stop: The rule that ends a question before it has K chains. `auto` stops a question
            whose rejection is certain, in pools of 500 or more. `lossless` stops any question
            whose decision is certain. `adaptive` and `esc` stop sooner, and may change decisions.
        follow_up: Ask the model for its answer when a chain ends without stating one.
    """

    num_chains: int = field(8, (lambda x: 0 < x <= 1024, "1 to 1024"))
    temperature: float = field(0.7, NOT_NEGATIVE)
    top_k: int = field(0, NOT_NEGATIVE)
    top_p: float = field(1.0, (lambda x: 0 < x <= 1, "above 0 and at most 1"))
    min_p: float = field(0.0, SHARE)
    presence_penalty: float = field(0.0, (lambda x: -2 <= x <= 2, "from -2 to 2"))
    stop: tuple[str, ...] = field((), STOP_TEXTS)
    max_new_tokens: int = field(512, POSITIVE)
    thinking_budget: int | None = field(None, POSITIVE)
    batch_size: int | None = field(None, POSITIVE)
    early_stop: Literal["auto", "off", "lossless", "adaptive", "esc"] = "auto"
    follow_up: bool = True

    @property
    def greedy(self) -> bool:
        """Whether the likeliest token is always taken, so that a question's chains are equal."""
        return self.temperature == 0 or self.top_k == 1 or self.min_p == 1

    @property
    def truncates(self) -> bool:
        """Whether top-k or top-p leaves out some tokens."""
        return bool(self.top_k) or self.top_p < 1


@dataclasses.dataclass(frozen=True)
class Gate:
    """The gate, which accepts the questions whose chains agree.

    Attributes:
        max_entropy: Accept a question whose normalized answer entropy is at most this. None uses
            the certified threshold, or `gate.fallback_entropy` if none can be certified.
        fallback_entropy: The threshold if none is set or certified. It gives way to 0 (unanimity)
            if the task has classes, or if the calibration questions that it accepts miss
            `gate.target_precision`.
        target_precision: Certify the loosest threshold whose accepted answers are right this
            often, with 95% confidence. None certifies nothing.
        signal: How much a chain's vote weighs. With `entropy` all votes are equal. `likelihood`
            uses the chain's mean token probability, and `deepconf` that of its least confident
            window of tokens.
        window: The number of tokens in a window of `deepconf`.
        top_share: With `deepconf`, only this share of a question's chains votes: the most
            confident ones, and at least two. 1 lets all vote.
        clustering: With `exact`, equal answers form a cluster. With `entailment`, the model also
            judges which text answers mean the same.
        audit: What happens to a chain that states a wrong equation. With `after_vote` it votes but
            is not kept, with `before_vote` it also loses its vote, and `off` checks nothing.
    """

    max_entropy: float | None = field(None, SHARE)
    fallback_entropy: float = field(0.4, SHARE)
    target_precision: float | None = field(
        0.9, (lambda x: 0 < x < 1, "above 0 and below 1, such as 0.9")
    )
    signal: Literal["entropy", "likelihood", "deepconf"] = "entropy"
    window: int = field(16, POSITIVE)
    top_share: float = field(0.9, (lambda x: 0 < x <= 1, "above 0 and at most 1"))
    clustering: Literal["exact", "entailment"] = "exact"
    audit: Literal["after_vote", "before_vote", "off"] = "after_vote"

    @property
    def threshold(self) -> float:
        """The highest entropy that is accepted. Until one is set or certified, the fallback."""
        return self.fallback_entropy if self.max_entropy is None else self.max_entropy

    @property
    def target(self) -> float | None:
        """The precision to certify, or None if the threshold is fixed or there is no target."""
        return self.target_precision if self.max_entropy is None else None

    @property
    def counts_votes(self) -> bool:
        """Whether a decision follows from the numbers of equal answers alone."""
        return (self.signal, self.clustering) == ("entropy", "exact")


@dataclasses.dataclass(frozen=True)
class Demonstrations:
    """The worked examples in the teacher's prompt.

    Attributes:
        num_labeled: The largest number of labeled examples in a few-shot prompt.
        num_pseudo: The number of kept chains that the `semicot_demos` arm adds to the prompt.
        instruct: Add "think step by step" to prompts that have no demonstrations. Turn it off
            for an exported student, which was trained without it.
        strategy: How the kept chains of `semicot_demos` are chosen. `auto` tries every strategy on
            the validation questions, and adds no chain unless one of them clearly helps.
        rationalize: If the teacher misses the answer of a labeled question that has no chain, let
            it write one given the answer, or else learn the answer alone. If it is false, no
            student learns that question, and the teacher's chains for the others are not audited.
        cover_classes: If the task has classes, show examples of as many as possible. If it is
            false, the prompt shows the first labeled examples, whatever their classes.
    """

    num_labeled: int = field(8, NOT_NEGATIVE)
    num_pseudo: int = field(4, POSITIVE)
    instruct: bool = True
    strategy: Literal["auto", Strategy] = "auto"
    rationalize: bool = True
    cover_classes: bool = True


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """What is tested besides the students, and how.

    Attributes:
        arms: The ways of prompting the teacher that are tested on the test questions.
            `student_few_shot` instead tests `train.student`, before training, as `few_shot` does.
        decoding: How the one chain is drawn that tests a prompt or a student on a question. If a
            model thinks, the default is `sampled`, since greedy decoding makes such models loop.
    """

    arms: tuple[Arm, ...] = ("zero_shot", "few_shot", "self_consistency", "semicot_demos")
    decoding: Literal["greedy", "sampled"] = "greedy"

    @property
    def one_chain(self) -> Mapping[str, Any]:
        """The fields of `sampling` that are replaced to draw that chain."""
        return GREEDY if self.decoding == "greedy" else {"num_chains": 1}


@dataclasses.dataclass(frozen=True)
class Train:
    """How the student is trained. From `rounds` on, None takes the method's own value.

    Attributes:
        method: The method by which the exported student learns.
        controls: Further students that are trained with the same settings for comparison. They
            are never exported.
        student: The student's name on the Hugging Face hub, or its folder. If it is empty, the
            student starts from the teacher's weights.
        steps: The number of optimizer steps over all rounds. None chooses it from the number of
            kept chains and labeled examples. 0 trains no student.
        first_labeler: Who labels the pool for the first round. With `nobody`, that round trains
            on the labeled examples alone.
        batch_size: The number of chains in one step, over all devices.
        chains_per_question: The largest number of one question's kept chains to train on.
        lora_rank: The rank of the LoRA adapters. 0 trains all weights instead.
        learning_rate: AdamW's peak learning rate. None chooses it from the student's width, the
            rank and the steps, and is 1e-5 for training all weights.
        warmup: The share of the steps in which the learning rate rises, before its cosine decay.
        weight_decay: AdamW's weight decay, which applies to matrices only.
        clip_norm: Gradients are clipped to this global norm.
        dropout: The dropout rate on the output of each attention and MLP block.
        max_length: Examples with more tokens than this are left out, never truncated. If
            `sampling.max_new_tokens` is above 512, the default is 2048 more than that limit.
        microbatch_tokens: The number of tokens that a device processes at once. A larger batch
            accumulates its gradient over several microbatches.
        remat: Recompute each layer in the backward pass, which saves memory.
        share_tokens: Compute the prompts' common prefix once per row, and an example that repeats
            once per step, where that changes the gradient only by rounding.
        checkpoint_every: The number of steps between checkpoints. Each is also validated. It can
            be 0 only if `train.steps` is.
        keep_checkpoints: The number of latest checkpoints to keep, besides the best one.
        rounds: The number of rounds. Each begins with fresh pseudo-labels.
        pseudo_share: The share of each batch that is filled with pseudo-labeled chains.
        unlabeled_weight: The weight of the loss on pseudo-labeled chains. That on labeled
            examples has the weight 1.
        labeler: Whose weights label the pool from the second round on: the teacher's, the
            student's own, their moving average (`ema`), or those of a second student (`peer`).
        gate: The filter that chooses which chains the student learns from.
        view: The augmentation of a pseudo-labeled chain's prompt.
        loss: The loss function.
        schedule: How `train.unlabeled_weight` is scaled over the steps.
        threshold: The share of the votes that an answer needs to pass a confidence filter.
        confidence_temperature: Vote counts are raised to the power of 1 over this before they
            become shares, so a value below 1 favors the majority.
        loss_temperature: The logits are divided by this in the cross entropy.
        noise: The lowest dropout rate that the method needs. `train.dropout` applies if higher.
        ema_horizon: The time constant of the weights' moving average, as a share of the steps.
            0 keeps no average.
        retrieved: The number of examples from `data.open` to train on besides the pseudo-labels.
    """

    method: MethodName = "semicot"
    controls: tuple[Literal["supervised", "ungated", "random", "gold"], ...] = ("supervised",)
    student: str = ""
    steps: int | None = field(None, NOT_NEGATIVE)
    first_labeler: Literal["teacher", "nobody"] = "teacher"
    batch_size: int = field(32, (lambda x: x > 1, "2 or more"))
    chains_per_question: int = field(4, POSITIVE)
    lora_rank: int = field(16, NOT_NEGATIVE)
    learning_rate: float | None = field(None, POSITIVE)
    warmup: float = field(0.1, SHARE)
    weight_decay: float = field(0.0, NOT_NEGATIVE)
    clip_norm: float = field(1.0, POSITIVE)
    dropout: float = field(0.0, DROPOUT)
    max_length: int = field(2048, POSITIVE)
    microbatch_tokens: int = field(1024, POSITIVE)
    remat: bool = True
    share_tokens: bool = True
    checkpoint_every: int = field(100, NOT_NEGATIVE)
    keep_checkpoints: int = field(2, POSITIVE)
    rounds: int | None = field(None, POSITIVE)
    pseudo_share: float | None = field(None, SHARE)
    unlabeled_weight: float | None = field(None, POSITIVE)
    labeler: Literal["nobody", "teacher", "self", "ema", "peer", "peer_ema"] | None = None
    gate: str | None = _function(presets.FILTERS)
    view: str | None = _function(presets.AUGMENTATIONS)
    loss: str | None = _function(presets.LOSSES)
    schedule: str | None = _function(presets.SCHEDULES)
    threshold: float | None = field(None, SHARE)
    confidence_temperature: float | None = field(None, POSITIVE)
    loss_temperature: float | None = field(None, POSITIVE)
    noise: float | None = field(None, DROPOUT)
    ema_horizon: float | None = field(None, NOT_NEGATIVE)
    retrieved: int | None = field(None, NOT_NEGATIVE)

    @property
    def trains(self) -> bool:
        """Whether there is a student at all."""
        return self.steps != 0

    @property
    def num_steps(self) -> int:
        """The steps. Until the kept chains have decided them, this is a number to plan with."""
        return PLANNED_STEPS if self.steps is None else self.steps

    def method_config(self, name: str) -> presets.MethodConfig:
        """Returns the preset `name` with the fields that this config sets.

        A control takes only the fields in `presets.SHARED`, and as many rounds as `train.method`.
        """
        usual = max(presets.PRESETS[self.method].rounds, 2 if self.first_labeler == "nobody" else 1)
        parts = presets.PARTS if name == self.method else presets.SHARED
        changes = {part: value for part in parts if (value := getattr(self, part)) is not None}
        changes.setdefault("rounds", max(1, min(usual, self.num_steps)))
        return dataclasses.replace(presets.PRESETS[name], **changes)

    def steps_of(self, round: int, rounds: int) -> range:
        """Returns the steps of one of `rounds` rounds. Both steps and rounds count from 0."""
        return range(self.num_steps * round // rounds, self.num_steps * (round + 1) // rounds)


@dataclasses.dataclass(frozen=True)
class Plan:
    """The hardware and prompts that `workflow=plan` estimates memory and speed for.

    Attributes:
        devices: The number of devices to plan for. 0 plans for those that are present.
        platform: The kind of those devices. It is ignored if a chip is named.
        chip: The chip whose memory and peak rates to plan with. None means `h100` for GPUs and
            `v6e` for TPUs.
        compile_for: Also compile the sampling and training steps for this chip, which need not
            be present.
        prefix_tokens: The length of the few-shot prefix to plan for, in tokens.
        question_tokens: The length of the longest question to plan for, in tokens.
    """

    devices: int = field(0, NOT_NEGATIVE)
    platform: Literal["gpu", "tpu", "cpu"] = "gpu"
    chip: Chip | None = None
    compile_for: Chip | None = None
    prefix_tokens: int = field(2048, NOT_NEGATIVE)
    question_tokens: int = field(256, POSITIVE)


@dataclasses.dataclass(frozen=True)
class Preview:
    """What `workflow=preview` needs besides the job's own fields.

    Attributes:
        benchmark: The workdir or the `results.json` of a benchmark on your hardware. Its speeds
            turn the budget into hours.
    """

    benchmark: str = ""


@dataclasses.dataclass(frozen=True)
class Benchmark:
    """What `workflow=benchmark` times.

    Attributes:
        random_weights: Time random weights, and download only the model's config and tokenizer.
        shapes: Time random weights in these built-in shapes, in place of `model.name`.
        shots: The numbers of demonstrations in the timed prompts.
        batch_sizes: Batch sizes to time besides `sampling.batch_size`.
        num_chains: Values of K to time besides `sampling.num_chains`.
        new_tokens: The exact length of every timed chain. None uses `sampling.max_new_tokens`.
        repeats: The number of runs of each timing. Their median is reported.
        pool_questions: Also time this many questions per host, whose chains end naturally.
        early_stops: The values of `sampling.early_stop` under which those questions are timed.
        training: The kinds of training step to time.
        training_length: The number of tokens in each row of those steps.
        trace: Save a profiler trace of the first sampling timing in `trace/`.
    """

    random_weights: bool = False
    shapes: Shapes | None = None
    shots: tuple[int, ...] = field((8, 0), NONE_NEGATIVE)
    batch_sizes: tuple[int, ...] = field((), ALL_POSITIVE)
    num_chains: tuple[int, ...] = field((), ALL_POSITIVE)
    new_tokens: int | None = field(None, POSITIVE)
    repeats: int = field(3, POSITIVE)
    pool_questions: int = field(0, NOT_NEGATIVE)
    early_stops: tuple[Literal["off", "auto", "lossless", "adaptive", "esc"], ...] = ("off",)
    training: tuple[Literal["lora", "full"], ...] = ("lora", "full")
    training_length: int = field(256, POSITIVE)
    trace: bool = False


@dataclasses.dataclass(frozen=True)
class Peers:
    """The other libraries that the benchmark times as baselines.

    Attributes:
        names: The libraries to time. `pytorch` is the baseline for training, and the others are
            those for sampling.
        questions: The number of questions in a batch, for each of `peers.names` in turn. If it is
            empty, short trials find each library's fastest batch.
        repeats: The number of runs, for each of `peers.names` in turn. If it is empty, each runs
            `benchmark.repeats` times.
        tunix_python: The Python interpreter that has Tunix. If it is empty, this one is used.
        llama_bench: The path of `llama-batched-bench`. If it is empty, the PATH is searched.
        memory_gib: A library's process is stopped when it uses this much host memory, in GiB.
        seconds: A library's process is stopped after this many seconds.
    """

    names: tuple[Literal["transformers", "tunix", "llama.cpp", "pytorch"], ...] = ()
    questions: tuple[int, ...] = field((), ALL_POSITIVE)
    repeats: tuple[int, ...] = field((), ALL_POSITIVE)
    tunix_python: str = ""
    llama_bench: str = ""
    memory_gib: float = field(12.0, POSITIVE)
    seconds: float = field(1800.0, POSITIVE)


@dataclasses.dataclass(frozen=True)
class Sweep:
    """A grid of trials. Setting `grid` or `seeds` turns the run into a sweep.

    Attributes:
        grid: The fields to vary, each with its values, as in
            `--config.sweep.grid.gate.max_entropy=0,0.3`.
        seeds: Each point of the grid runs once with each of these seeds.
        cross: Run every combination of the values. If it is false, one field at a time departs
            from its first value.
        index: Run only the trial with this number, counted from 0, as in a job array.
    """

    grid: Grid = ()
    seeds: tuple[int, ...] = field((), NONE_NEGATIVE)
    cross: bool = True
    index: int | None = field(None, NOT_NEGATIVE)

    def __bool__(self) -> bool:
        return bool(self.grid or self.seeds)


@dataclasses.dataclass(frozen=True)
class Settings:
    """What to run.

    Attributes:
        workflow: `job` samples, gates, trains and evaluates, and `sample`, `train` and `evaluate`
            are its stages. `preview` shows a job's prompts and budget. `select` only gates chains
            that you have. `benchmark` times the hardware, `hardware_check` and `preflight` test it,
            `plan` estimates a job's memory, and `toy_model` pretrains a tiny model.
        seed: The random seed of the splits, the chains and training.
        compilation_cache: The folder in which compiled programs are kept. An empty value turns
            the cache off. Several TPU hosts need a gs:// path, and several GPU processes use none.
        from_model: The fields whose defaults follow the model: its recommended sampling settings,
            and what suits it if it thinks. A field that you set leaves this list. If the list is
            empty, every model gets the same defaults.
    """

    workflow: Literal[
        "job",
        "preview",
        "sample",
        "train",
        "evaluate",
        "select",
        "benchmark",
        "hardware_check",
        "plan",
        "preflight",
        "toy_model",
    ] = "job"
    seed: int = field(0, (lambda x: 0 <= x < 2**31, "0 to 2^31"))
    compilation_cache: str = "~/.cache/semicot_jax"
    from_model: tuple[FromModel, ...] = get_args(FromModel)
    model: Model = Model()
    server: Server = Server()
    mesh: Mesh = Mesh()
    data: Data = Data()
    task: TaskFields = TaskFields()
    sampling: Sampling = Sampling()
    gate: Gate = Gate()
    demonstrations: Demonstrations = Demonstrations()
    evaluation: Evaluation = Evaluation()
    train: Train = Train()
    sweep: Sweep = Sweep()
    preview: Preview = Preview()
    plan: Plan = Plan()
    benchmark: Benchmark = Benchmark()
    peers: Peers = Peers()
