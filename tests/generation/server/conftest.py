import pytest

from semicot_jax.generation.server import connection
from tests.generation.server.stand_in import StandIn


@pytest.fixture
def server(monkeypatch):
    """A stand-in, with no key in the environment and hardly any wait before a retry."""
    monkeypatch.delenv("SEMICOT_API_KEY", raising=False)
    monkeypatch.setattr(connection, "_FIRST_WAIT", 0.001)
    with StandIn() as stand_in:
        yield stand_in
