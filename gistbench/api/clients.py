"""What a Python caller's client is called in a store, and what tells it from its namesakes."""

import uuid
import weakref
from contextlib import suppress
from typing import NamedTuple

from gistbench.client import LLMClient
from gistbench.client.keys import hide_secrets
from gistbench.errors import InputError
from gistbench.records.board import Sampling, is_llm
from gistbench.run.connections import ClientConnection, Connection, Endpoint
from gistbench.run.settings import JudgeSettings
from gistbench.seeds import digest

_BY_ITS_NAME = "named"
_PLAIN = (str, int, float, type(None))


class _State(NamedTuple):
    """A digest of an object's class and plain settings, and one that no unequal object shares."""

    plain: str
    whole: str


_first_states: dict[int, _State] = {}


def name_and_connection(
    client: LLMClient | str, name: str = "", label: str = ""
) -> tuple[str, Connection]:
    """What a client, or the name of something built in, is stored as, and the way to it.

    A `name` is the caller's word for which model it is. A client's `model` is not, since two may
    share it, so its settings and its `label` count too.
    """
    if isinstance(client, str) and not is_llm(client):
        return client, Endpoint()  # which a built-in name never connects to
    if not isinstance(client, LLMClient):
        raise InputError(
            f"{client!r} is not a client. Pass an OpenAIClient, an object with a chat method, "
            "or a built-in name such as 'baseline:keywords' or 'builtin:minilm'."
        )
    if name:
        return name, ClientConnection(client, _BY_ITS_NAME, is_named=True)
    state, kind, model = _first_state(client), type(client).__name__, getattr(client, "model", None)
    if model and isinstance(model, str):
        identity = f"{kind}#{digest(state.plain, label)[:6]}"
        return model, ClientConnection(client, identity, is_named=True)
    identity = f"{kind}#{digest(state.whole, label)[:6]}"
    return label or kind, ClientConnection(client, identity, is_named=False)


def judge_of(
    client: LLMClient | str, name: str = "", sampling: Sampling | None = None
) -> JudgeSettings:
    """A judge with no name goes by its identity, so that another of its class has another board."""
    name, connection = name_and_connection(client, name)
    if isinstance(connection, ClientConnection) and not connection.is_named:
        name = connection.identity
    return JudgeSettings(name, sampling or Sampling(), connection)


def _first_state(client: LLMClient) -> _State:
    """Its state when it was first seen, since a client may count its calls."""
    if state := _first_states.get(id(client)):
        return state
    held = getattr(client, "__dict__", {})
    plain = {name: value for name, value in held.items() if isinstance(value, _PLAIN)}
    urls = [str(getattr(client, name, "")) for name in ("address", "base_url")]
    settings = digest(type(client).__qualname__, sorted(hide_secrets(plain).items()), urls)
    is_all_plain = hasattr(client, "__dict__") and all(
        name in plain or (isinstance(value, list | dict | set) and not value)
        for name, value in held.items()
    )
    state = _State(settings, settings if is_all_plain else uuid.uuid4().hex)
    with suppress(TypeError):  # a class with __slots__ may allow no weak reference
        weakref.finalize(client, _first_states.pop, id(client))
        _first_states[id(client)] = state
    return state
