"""What a loss is, and what it is given. Letters: R rows, L tokens, D width, V vocabulary."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from semicot_jax.errors import UserError
from semicot_jax.model.decoder import Decoder, Weights
from semicot_jax.presets import MethodConfig
from semicot_jax.settings import Train
from semicot_jax.training import logits, lora
from semicot_jax.training.batches import Microbatches, TokenAnnotations
from semicot_jax.training.logits import Pass

OWN = "own"  # the key of a loss's own parameters among the trained weights
Extras = dict[str, Any]  # the trained weights of "ema", "anchor" and "peer"; "margins" [V]
PerToken = Float[Array, "R L"]

# The kinds of pseudo-label that a filter can give and a loss can take:
#   labels      chains to learn as right
#   shares      any chains, whose value is their answer's share of the votes
#   margins     chains to learn as right, with a margin for each class
#   negatives   chains to learn as right, and others with the value -1 to learn as wrong
#   pairs       groups of a preferred chain (value 1) and a rejected one (-1)
#   advantages  chains whose value is their advantage over the question's other chains
#   clusters    groups of chains whose value numbers their answer, the majority's being 0
LabelKind = Literal["labels", "shares", "margins", "negatives", "pairs", "advantages", "clusters"]
RIGHT_LABELS: tuple[LabelKind, ...] = ("labels", "shares", "margins")  # none is marked as wrong

_TO_GET = {
    "ema": "a train.ema_horizon above 0",
    "peer": "train.labeler=peer or peer_ema",
    "anchor": "Loss(..., anchored=True)",
}


@dataclasses.dataclass(frozen=True)
class Loss:
    """A training loss. `train.loss` names one, or a bare function that serves as `value`.

    Attributes:
        value: Returns the loss of one microbatch. A step adds up those of its microbatches.
        init: Takes a random key and the model's width, and returns parameters of the loss's own.
            They are trained, are found in `Passes.trained["own"]`, and are never exported.
        anchored: Whether the loss uses `Passes.teacher("anchor")`, which is the student as it was
            at the start of the round.
        reads_notes: Whether the loss uses `Passes.notes`, as every method of `Passes` but
            `cross_entropy` does.
        takes: The kinds of pseudo-label that it can learn from. If empty, any filter is allowed.

    Example:
        def scaled(p):
            return p.cross_entropy(p.labeled) + 0.5 * p.cross_entropy(p.unlabeled)

        SCALED = Loss(scaled, takes=("labels",))
    """

    value: Callable[["Passes"], Float[Array, ""]]
    init: Callable[[Array, int], Weights] | None = None
    anchored: bool = False
    reads_notes: bool = True
    takes: tuple[LabelKind, ...] = ()


def as_loss(*takes: LabelKind, **others: Any) -> Callable[[Callable[["Passes"], Array]], Loss]:
    """Returns a decorator that makes a function a `Loss`. By default it takes `RIGHT_LABELS`."""
    return functools.partial(Loss, takes=takes or RIGHT_LABELS, **others)


@dataclasses.dataclass(frozen=True)
class Passes:
    """One microbatch, and the models that can read it. Only the student gets a gradient."""

    decoder: Decoder
    train: Train
    method: MethodConfig
    frozen: Weights
    trained: Weights
    extras: Extras
    batch: Microbatches
    key: Array

    @property
    def notes(self) -> TokenAnnotations:
        return self.batch.notes

    @property
    def labeled(self) -> PerToken:
        """The weights of labeled targets. Over a whole step they add up to 1."""
        return self.batch.weights * ~self.notes.unlabeled

    @property
    def unlabeled(self) -> PerToken:
        """Those of kept chains, with the method's weight, its schedule and the coverage in them."""
        return self.batch.weights * self.notes.unlabeled

    @functools.cached_property
    def student(self) -> Pass:
        """Of the method's view, with dropout."""
        return self.run(self.weights("student"), weak=False, noise=0)

    def teacher(self, name: str, noise: int | None = None) -> Pass:
        """A target: "student", "ema", "anchor" or "peer" on the weak view, with no gradient."""
        return self.run(jax.lax.stop_gradient(self.weights(name)), noise=noise)

    def weights(self, name: str) -> Weights:
        if name != "student" and name not in self.extras:
            raise UserError(f"train.loss={self.method.loss} needs {_TO_GET.get(name, name)}.")
        return lora.attach(self.frozen, self.trained if name == "student" else self.extras[name])

    def run(
        self,
        weights: Weights,
        *,
        weak: bool = True,
        noise: int | None = None,
        shift: Float[Array, "R L D"] | None = None,
    ) -> Pass:
        """Each `noise` is another draw of the dropout. `shift` is added to the embeddings."""
        batch = self.batch
        tokens, *places = (
            self.notes[:3] if weak else (batch.tokens, batch.positions, batch.segments)
        )
        embeddings = self.decoder.embed(weights, tokens)
        hidden = self.decoder.run_packed(
            weights,
            embeddings if shift is None else embeddings + shift.astype(embeddings.dtype),
            *places,
            remat=self.train.remat,
            dropout=0.0 if noise is None else max(self.train.dropout, self.method.noise),
            key=jax.random.fold_in(self.key, noise) if noise else self.key,
        )
        return Pass(weights, hidden)

    def cross_entropy(self, weights: PerToken) -> Float[Array, ""]:
        """The student's Σ weight × -ln p(target)."""
        temperature = self.method.loss_temperature
        return logits.cross_entropy(
            self.decoder, self.student, self.batch.targets, weights, temperature
        )

    def per_token(
        self, function: Callable[..., Array], *passes: Pass, arrays: Sequence[Array] = ()
    ) -> PerToken:
        """`function(*logits [R C V] of the passes, *arrays [R C])` on the tokens of chains."""
        return logits.per_token(self.decoder, function, passes, self.notes.learned, arrays)

    def log_p(self, read: Pass) -> PerToken:
        """Of each target."""
        return self.per_token(log_p, read, arrays=[self.batch.targets])


@as_loss(reads_notes=False)
def cross_entropy(p: Passes) -> Array:
    """The default loss: the cross entropy of every chain's tokens, labeled or not."""
    return p.cross_entropy(p.batch.weights)


def log_p(logits: Float[Array, "*B V"], targets: Int[Array, "*B"]) -> Float[Array, "*B"]:
    return -optax.softmax_cross_entropy_with_integer_labels(logits, targets)


def unit(vectors: Float[Array, "*B D"]) -> Float[Array, "*B D"]:
    vectors = vectors.astype(jnp.float32)
    return vectors * jax.lax.rsqrt(jnp.sum(vectors**2, -1, keepdims=True) + 1e-12)
