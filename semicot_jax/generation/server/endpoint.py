"""`Endpoint`, which asks a server's model for one completion in the form that the server takes."""

import dataclasses
import json
import math
import re
import threading
from typing import Any, NamedTuple

from semicot_jax.data.formats.chains_file import FINISH_REASONS
from semicot_jax.data.formats.replies import either, holds_replies, read_replies
from semicot_jax.errors import UserError
from semicot_jax.generation.server.address import KEY_VARIABLE
from semicot_jax.generation.server.connection import Connection, Refused
from semicot_jax.records import Chain, Prompt
from semicot_jax.settings import Model, Sampling

# A server that refuses one of these is asked without it. Each is known by a word of the refusal.
_OPTIONAL = {
    "logprob": ("logprobs", "top_logprobs"),
    "seed": ("seed",),
    "stop": ("stop",),
    "generation_config": ("generation_config",),
}
# Some APIs' reasoning models have only their own values of these.
FIXED_BY_SERVER = ("temperature", "top_p")
_TOO_LONG = "context|too long|too large|maximum"
_REMEDIES = {
    "chat_template_kwargs": "Set model.thinking=auto",
    "top_k": "Set sampling.top_k=0",
    "chat template": "Set model.chat=false",
    _TOO_LONG: (
        "Shorten the question, or lower sampling.max_new_tokens or the number of demonstrations"
    ),
}
_LEAST_LOGPROB = -9999.0  # as OpenAI's API writes it, since JSON has no infinity


class TooLong(UserError):
    """A prompt and the tokens that were asked for do not fit the server's context."""


class Completion(NamedTuple):
    """A server's reply, with the tokens that it has counted.

    Attributes:
        chain: What the model wrote, with any reasoning in `<think>` tags.
        prompt_tokens: The tokens of the prompt.
        tokens: The sampled tokens, with those of the reasoning.
        hides_thought: Whether the server counts reasoning tokens, even if it does not show them.
    """

    chain: Chain
    prompt_tokens: int
    tokens: int
    hides_thought: bool


@dataclasses.dataclass
class Endpoint:
    """A model on a server. Any number of threads may use it at once.

    Attributes:
        listed: The models that the server lists.
        refused: The fields of a request that the server has been found not to take.
    """

    connection: Connection
    model: Model
    listed: list[dict[str, Any]]
    refused: frozenset[str] = frozenset()

    @classmethod
    def open(cls, connection: Connection, model: Model) -> "Endpoint":
        """Finds the server, and checks the model's name if the server has only one model."""
        endpoint = cls(connection, model, connection.models())
        # Such a server may answer to any name. Others may have aliases that they do not list.
        if len(endpoint.listed) == 1 and not endpoint._is_listed():
            raise UserError(endpoint._unknown_model())
        return endpoint

    def complete(
        self,
        prompt: Prompt,
        sampling: Sampling,
        seed: int,
        stop_texts: tuple[str, ...],
        about: str,
        stopping: threading.Event,
    ) -> Completion:
        """Returns one completion of a text or of a chat. An error names the prompt by `about`."""
        path = "/completions" if isinstance(prompt, str) else "/chat/completions"
        whole, refused = self._body(prompt, sampling, seed, stop_texts), self.refused
        while True:
            body = {name: whole[name] for name in whole if name not in refused}
            if "max_tokens" in refused:
                body["max_completion_tokens"] = whole["max_tokens"]
            try:
                found = self.connection.post(
                    path, body, lambda reply: _completion(reply, sampling), stopping
                )
            except Refused as refusal:
                if not (fields := _to_leave_out(refusal, body)):
                    is_long = refusal.status in (400, 413, 422) and re.search(
                        _TOO_LONG, refusal.reason
                    )
                    error = TooLong if is_long else UserError
                    raise error(self._explain(refusal, path, about)) from None
                refused |= fields
            else:
                self.refused |= refused  # only a success proves that these were at fault
                return found

    def _body(
        self, prompt: Prompt, sampling: Sampling, seed: int, stop_texts: tuple[str, ...]
    ) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self.model.name,
            "max_tokens": sampling.max_new_tokens,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "seed": seed,
        }
        if sampling.top_k:
            body["top_k"] = sampling.top_k
        if not sampling.greedy and any("status" in each for each in self.listed):
            # `transformers serve`, whose models have a status, otherwise ignores the temperature.
            body["generation_config"] = json.dumps({"do_sample": True, "top_k": sampling.top_k})
        if isinstance(prompt, str):
            stop = {"stop": list(stop_texts)} if stop_texts else {}
            return body | {"prompt": prompt, "logprobs": 1, **stop}
        if self.model.thinking in ("on", "off"):
            names = "enable_thinking", "thinking"  # Qwen's templates read one, DeepSeek's the other
            body["chat_template_kwargs"] = dict.fromkeys(names, self.model.thinking == "on")
        return body | {"messages": prompt, "logprobs": True, "top_logprobs": 1}

    def _is_listed(self) -> bool:
        aliases = (each.get("aliases") for each in self.listed)
        return any(each["id"] == self.model.name for each in self.listed) or any(
            isinstance(names, list) and self.model.name in names for names in aliases
        )

    def _unknown_model(self) -> str:
        names = self.connection.quoted(", ".join(each["id"] for each in self.listed))
        return (
            f"model.name is {self.model.name}, but {self.connection.address} serves {names}. Set "
            "model.name to the server's name for the model."
        )

    def _explain(self, refusal: Refused, path: str, about: str) -> str:
        address, status, reason = self.connection.address, refusal.status, refusal.reason
        if status in (401, 403):  # the server's text may quote a part of the key
            if self.connection.has_key:
                return f"{address} does not accept the key in {KEY_VARIABLE} (status {status})."
            return f"{address} needs a key (status {status}). Put it in {KEY_VARIABLE}."
        if 300 <= status < 400:
            return (
                f"{address} redirects elsewhere (status {status}), where the key and the questions "
                "are not sent. Set model.server to the final address."
            )
        if self.listed and not self._is_listed() and re.search("model|found", reason, re.I):
            return self._unknown_model()
        if status in (404, 405, 501):
            return (
                f"{address} has no {path} for {self.model.name} (status {status}: {reason}). Check "
                "model.name and model.chat, and model.server, which usually ends in /v1."
            )
        remedies = (f" {text}." for word, text in _REMEDIES.items() if re.search(word, reason))
        return f"{about}: {address} refuses it (status {status}: {reason}).{next(remedies, '')}"


def _to_leave_out(refusal: Refused, body: dict[str, Any]) -> set[str]:
    """Returns the fields without which a refused request may pass, if there are any."""
    if refusal.status not in (400, 403, 422, 501):
        return set()
    reason = refusal.reason.lower()
    named = {name for word, names in _OPTIONAL.items() if word in reason for name in names}
    # A limit that is too large is refused under both names, and the other name may be ignored.
    if "max_completion_tokens" in reason and not re.search(_TOO_LONG, reason):
        named.add("max_tokens")
    if "top_k" in reason and "generation_config" in body:  # which has it too
        named.add("top_k")
    if "support" in reason:  # and not a value that is out of range
        named.update(name for name in FIXED_BY_SERVER if name in reason)
    return named & body.keys() or {"logprobs", "top_logprobs", "seed"} & body.keys()


def _completion(response: Any, sampling: Sampling) -> Completion:
    """Reads a response, or raises a `ValueError` if it has no usable completion."""
    if not holds_replies("choices", choices := either(response, "choices")):
        raise ValueError(f"it has no completion: {either(response, 'error') or response}")
    try:
        text, reason, logprobs = (read_replies(choices[:1], "its text") or [])[0]
    except UserError as error:
        raise ValueError(error) from None
    if (reason := str(reason or "").lower()) in ("abort", "error") or not (text or reason):
        raise ValueError("the server gave up on the completion")
    given = (value for value in map(float, logprobs or ()) if not math.isnan(value))
    values = tuple(round(min(0.0, max(value, _LEAST_LOGPROB)), 4) for value in given)
    usage = response.get("usage")
    tokens = _count(usage, "completion_tokens") or len(values)
    unstated = "length" if reason or tokens >= sampling.max_new_tokens else "stop"
    return Completion(
        chain=Chain(text, FINISH_REASONS.get(reason, unstated), values),
        prompt_tokens=_count(usage, "prompt_tokens"),
        tokens=tokens,
        hides_thought=_count(either(usage, "completion_tokens_details"), "reasoning_tokens") > 0,
    )


def _count(usage: Any, name: str) -> int:
    return count if isinstance(count := either(usage, name), int) else 0
