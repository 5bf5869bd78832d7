"""`ServerBackend`, a teacher that needs no weights, tokenizer or devices on this host."""

import dataclasses
import functools
import json
from typing import TYPE_CHECKING, Any, NoReturn

from semicot_jax.errors import UserError
from semicot_jax.generation.server.address import check_address
from semicot_jax.records import Prompt
from semicot_jax.sampling.request import Cost
from semicot_jax.settings import Settings
from semicot_jax.workdir.workdir import Workdir

if TYPE_CHECKING:
    from semicot_jax.generation.server.sampler import ServerSampler


@dataclasses.dataclass
class ServerBackend:
    """The model `model.name` behind `model.server`. The server is first asked for a missing chain.

    Attributes:
        settings: The run's settings, of which it uses `model` and `server`.
        workdir: Where its chains are cached, if anywhere.
        cost: The running totals of what was sampled. The models of a job share them.
    """

    settings: Settings
    workdir: Workdir | None = None
    cost: Cost = dataclasses.field(default_factory=Cost)
    training = ""  # it is never a student

    def __post_init__(self) -> None:
        check_address(self.settings.model.server)

    @property
    def name(self) -> str:
        return self.settings.model.name

    @property
    def used_revision(self) -> str:
        """What stands for the weights. The address does not, since a server may move."""
        return f"served {self.name}@{self.settings.model.revision}"

    @property
    def chat(self) -> bool:
        """Whether prompts are chat turns, to which the server applies the model's template."""
        return self.settings.model.chat

    def render(self, prompt: Prompt) -> str:
        """Returns a prompt as text, for a cache key."""
        return json.dumps(prompt, ensure_ascii=False)

    @functools.cached_property
    def sampler(self) -> "ServerSampler":
        """The sampler. Opening it checks the address and the model's name."""
        # Late, since the client takes a second to import, and most runs have no server.
        from semicot_jax.generation.server.connection import Connection
        from semicot_jax.generation.server.endpoint import Endpoint
        from semicot_jax.generation.server.sampler import ServerSampler

        model = self.settings.model
        endpoint = Endpoint.open(Connection(model.server, self.settings.server), model)
        return ServerSampler(endpoint, self.settings, self.cost)

    @property
    def usage(self) -> dict[str, int]:
        """The requests and the tokens of this run, or nothing if it has not asked the server."""
        return self.sampler.usage if "sampler" in vars(self) else {}

    def release(self) -> None:
        """Does nothing, since the model holds none of this job's devices."""

    # Only the callers that train a model ask for these.

    @property
    def model(self) -> NoReturn:
        raise no_student(self.settings)

    @property
    def decoder(self) -> NoReturn:
        raise no_student(self.settings)

    def trained(self, *_: Any) -> NoReturn:
        raise no_student(self.settings)

    def download(self) -> NoReturn:
        raise no_student(self.settings)


def no_student(settings: Settings) -> UserError:
    """Returns the error for a run that would train the server's model."""
    return UserError(
        f"{settings.model.name} is behind model.server, so it has no weights here to train. Name a "
        "local student with --config.train.student=NAME, or set --config.train.steps=0."
    )
