"""The training state, and the jitted, sharded step that updates it."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh
from jaxtyping import Array

from semicot_jax import settings
from semicot_jax.model.architecture import Experts
from semicot_jax.model.decoder import Decoder, Weights
from semicot_jax.model.loader import dtype_of
from semicot_jax.model.sharding import weight_shardings
from semicot_jax.model.stacking import unstack_layers
from semicot_jax.presets import MethodConfig
from semicot_jax.runtime.mesh import constrain
from semicot_jax.training import balance, learning_rate, lora
from semicot_jax.training.batches import Microbatches
from semicot_jax.training.passes import OWN, Extras, Loss, Passes, cross_entropy


class State(NamedTuple):
    """One student's trained weights and optimizer state.

    Attributes:
        trained: All the weights, or else the LoRA adapters, in float32.
        optimizer: The optimizer's state.
        target_params: Copies of `trained` that get no gradient. They are the "ema" and the
            "anchor", where the method uses them.
    """

    trained: Weights
    optimizer: optax.OptState
    target_params: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Trainer:
    """The model, settings and loss of a training run, which are all static under `jit`."""

    decoder: Decoder
    train: settings.Train
    method: MethodConfig = MethodConfig()
    loss: Loss = cross_entropy

    @property
    def batch_size(self) -> int:
        """The chains per step of one student. Two students split `train.batch_size`."""
        return self.train.batch_size // self.method.students

    @property
    def weight_dtype(self) -> str:
        """The dtype to load the weights in, which is float32 unless LoRA keeps them frozen."""
        return self.decoder.dtype if self.train.lora_rank else "float32"

    @property
    def balanced(self) -> Experts | None:
        """The mixture whose load the loss balances, if any. LoRA leaves the routers frozen."""
        experts = self.decoder.arch.experts
        return experts if experts and experts.loss_weight and not self.train.lora_rank else None

    @property
    def shares_tokens(self) -> bool:
        """Whether a common prefix or a repeated example is computed once, which must be exact."""
        is_per_example = self.train.dropout or self.method.noise or self.balanced
        if is_per_example or self.decoder.arch.recurrent_layers:
            return False
        return self.train.share_tokens and self.loss is cross_entropy

    @property
    def learning_rate(self) -> optax.Schedule:
        return learning_rate.schedule(self.train, self.decoder.arch.width)

    @property
    def optimizer(self) -> optax.GradientTransformation:
        """AdamW with gradient clipping. Norms, biases and decay rates get no weight decay."""

        def matrices(tree: Weights) -> Weights:
            return jax.tree.map_with_path(lambda path, _: _is_matrix(path), tree)

        return optax.chain(
            optax.clip_by_global_norm(self.train.clip_norm),
            optax.adamw(self.learning_rate, weight_decay=self.train.weight_decay, mask=matrices),
        )

    def sharded(self, tree: Any) -> Any:
        """Returns a tree of weights, gradients or states with the sharding used in training."""
        shardings = weight_shardings(tree, self.decoder.mesh, fsdp=True)
        return jax.lax.with_sharding_constraint(tree, shardings)


def _is_matrix(path: Any) -> bool:
    name = jax.tree_util.keystr(path)
    return not any(part in name for part in ("norm", "bias", "A_log"))


@functools.partial(jax.jit, static_argnums=0, donate_argnames="weights")
def start(trainer: Trainer, weights: Weights, seed: int) -> tuple[Weights, list[State]]:
    """Returns the frozen weights and each student's initial state.

    `weights` has its layers stacked, and is donated. Without LoRA, no weight is frozen.
    """
    rank, method, loss, states = trainer.train.lora_rank, trainer.method, trainer.loss, []
    arch = trainer.decoder.arch
    for student in range(method.students):
        key = jax.random.fold_in(jax.random.key(seed), student) if student else jax.random.key(seed)
        trained = lora.init(arch, weights, rank, key) if rank else weights
        if loss.init:
            own = loss.init(jax.random.split(key)[0], arch.width)
            trained = trained | {OWN: own}
        wanted = {"ema": method.ema_horizon, "anchor": loss.anchored}
        target_params = {name: trained for name in wanted if wanted[name]}
        states.append(State(trained, trainer.optimizer.init(trained), target_params))
    return trainer.sharded((weights if rank else {}, states))


def reset_anchor(state: State) -> State:
    """Returns the state with its anchor, if it has one, set to the current weights."""
    if "anchor" not in state.target_params:
        return state
    anchor = jax.tree.map(jnp.copy, state.trained)
    return state._replace(target_params=state.target_params | {"anchor": anchor})


def loss_and_gradients(
    trainer: Trainer,
    frozen: Weights,
    trained: Weights,
    extras: Extras,
    batch: Microbatches,
    used: Any,
    key: Array,
    longer: Sequence[tuple[Microbatches, Any]] = (),
) -> tuple[dict[str, Array], Weights]:
    """Returns the losses and the gradients, summed over the microbatches that are in use.

    The tokens' weights are already normalized over the whole batch, so the sum is a mean. "loss"
    includes any "router_loss" times its weight.
    """
    experts = trainer.balanced

    def passes(trained: Weights, batch: Microbatches, index: Array, number: Array) -> Passes:
        parts = trainer.decoder, trainer.train, trainer.method, frozen, trained, extras
        rows = jax.tree.map(lambda x: x[index], batch)
        return Passes(*parts, rows, jax.random.fold_in(key, number))

    def over_microbatches(add: Callable[..., Any], total: Any, skipped: int = 0) -> Any:
        """Runs `total = add(total, batch, index, number)`, but not for the first `skipped`."""

        def turn(batch: Microbatches, done: Any, index: Array, total: Any) -> Any:
            return add(total, batch, index, done + index)

        done = 0
        for each, count in ((batch, used), *longer):
            first = jnp.maximum(skipped - done, 0) if skipped else 0
            total = jax.lax.fori_loop(first, count, functools.partial(turn, each, done), total)
            done += count
        return total

    def count(choices: Array, *which: Any) -> Array:
        return choices + passes(trained, *which).usage.choices

    def microbatch_loss(
        trained: Weights, choices: Any, batch: Microbatches, index: Array, number: Array
    ) -> tuple[Array, Any]:
        p = passes(trained, batch, index, number)
        if not experts:
            loss = trainer.loss.value(p)
            return loss, ({"loss": loss}, choices)
        choices += p.usage.choices * (number == 0)
        router_loss = balance.loss(experts, choices, p.usage.probabilities)
        loss = trainer.loss.value(p) + experts.loss_weight * router_loss
        return loss, ({"loss": loss, "router_loss": router_loss}, choices)

    def accumulate(carry: tuple[Any, Any], *which: Any) -> tuple[Any, Any]:
        total, choices = carry
        new, (losses, choices) = jax.grad(microbatch_loss, has_aux=True)(trained, choices, *which)
        return trainer.sharded(jax.tree.map(jnp.add, total, (losses, new))), choices

    losses, choices = {"loss": jnp.float32(0)}, None
    if experts:
        # The routers' loss needs the choices of the whole step. The first microbatch adds its own
        # when its gradient is taken, so only the others need a further forward pass.
        choices = over_microbatches(count, jnp.zeros(experts.count), skipped=1)
        losses["router_loss"] = jnp.float32(0)
    zeros = losses, jax.tree.map(jnp.zeros_like, trained)
    return over_microbatches(accumulate, (zeros, choices))[0]


@functools.partial(jax.jit, static_argnums=0, donate_argnames="state")
def train_step(
    trainer: Trainer,
    frozen: Weights,
    state: State,
    batch: Microbatches,
    used: Array,
    seed: Array,
    extras: Extras,
    longer: Sequence[tuple[Microbatches, Array]] = (),
) -> tuple[State, dict[str, Array]]:
    """Returns the state after one update, and the step's losses and gradient norm.

    Args:
        trainer: The model, settings and loss.
        frozen: The weights that are not trained.
        state: The student's state, which is donated.
        batch: The step's microbatches, with arrays of shape [M R L].
        used: How many of the M microbatches hold examples.
        seed: The step's random key for dropout, as two uint32.
        extras: The "peer" and the "margins" of `Passes.extras`, where the method has them.
        longer: A `batch` and its `used` for each greater length of row, if there is any.
    """
    key = jax.random.wrap_key_data(seed, impl="threefry2x32")
    target_params = dict(state.target_params)
    inputs = state.trained, extras | target_params, batch, used, key, longer
    losses, gradients = loss_and_gradients(trainer, frozen, *inputs)
    updates, optimizer = trainer.optimizer.update(gradients, state.optimizer, state.trained)
    trained: Any = optax.apply_updates(state.trained, updates)
    if "ema" in target_params:
        rate = 1 / max(2, trainer.method.ema_horizon * trainer.train.num_steps)
        target_params["ema"] = optax.incremental_update(trained, target_params["ema"], rate)
    metrics = {**losses, "gradient_norm": optax.tree.norm(gradients)}
    state = trainer.sharded(State(trained, optimizer, target_params))
    return state, constrain(metrics, trainer.decoder.mesh)


@functools.partial(jax.jit, static_argnums=0)
def _per_layer(decoder: Decoder, frozen: Weights, trained: Weights) -> Weights:
    """Returns the weights with the adapters merged, the layers unstacked and the compute dtype."""
    weights = unstack_layers(lora.attach(frozen, trained), decoder.arch.kinds)
    weights.pop(OWN, None)
    # Merging is in float32. Without the barriers, XLA would widen a whole stack at once.
    layers = map(jax.lax.optimization_barrier, weights["layers"])
    weights["layers"] = [lora.merge(layer) for layer in layers]
    weights = jax.tree.map_with_path(lambda p, x: x.astype(dtype_of(p, decoder.dtype)), weights)
    return jax.lax.with_sharding_constraint(weights, weight_shardings(weights, decoder.mesh))


def sampling_weights(decoder: Decoder, frozen: Weights, trained: Weights, mesh: Mesh) -> Weights:
    """Returns the student's weights for a sampler on `mesh`. They never leave the devices."""
    weights = _per_layer(decoder, frozen, trained)
    if jax.process_count() > 1 and mesh.size < jax.device_count():
        # The sampler runs on this host alone, whose devices hold whole copies already.
        local = weight_shardings(weights, decoder.mesh.local_mesh)
        weights = jax.tree.map(
            lambda array, sharding: jax.make_array_from_single_device_arrays(
                array.shape, sharding, [shard.data for shard in array.addressable_shards]
            ),
            weights,
            local,
        )
    return jax.device_put(weights, weight_shardings(weights, mesh))
