"""Every released command, flag and documented Python name still takes what it took."""

import pytest

from gistbench.steps.taxonomy import load_default_taxonomy
from gistbench.tests.release import interface
from gistbench.tests.release.recordings import recorded

COMMANDS, PYTHON_API = recorded("commands"), recorded("python_api")
ANY_NUMBER = -1


@pytest.fixture(scope="module")
def commands():
    return interface.commands()


def assert_accepts_as_much(now, released, name):
    takes_more = now["values"] == ANY_NUMBER and released["values"] > 0
    assert now["values"] == released["values"] or takes_more, name
    assert now["repeats"] or not released["repeats"], name
    assert released["required"] or not now["required"], name
    if now["choices"]:
        assert released["choices"], name
        assert set(released["choices"]) <= set(now["choices"]), name


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_keeps_its_flags_and_arguments(commands, name):
    now, released = commands[name], COMMANDS[name]
    assert set(released["flags"]) <= set(now["flags"])
    for flag, shape in now["flags"].items():
        if flag in released["flags"]:
            assert_accepts_as_much(shape, released["flags"][flag], flag)
        else:
            assert not shape["required"], flag

    count = len(released["arguments"])
    for position, shape in enumerate(released["arguments"]):
        assert_accepts_as_much(now["arguments"][position], shape, f"argument {position + 1}")
    assert not any(shape["required"] for shape in now["arguments"][count:])


def assert_takes_the_same_calls(now, released):
    """Parameters keep their names, positions and defaults, and new ones are optional."""
    by_name = {parameter["name"]: parameter for parameter in now}
    for position, old in enumerate(released):
        new = by_name.pop(old["name"], None)
        assert new, f"{old['name']} is missing"
        assert new["kind"] in (old["kind"], "POSITIONAL_OR_KEYWORD"), old["name"]
        assert old["default"] in (None, new["default"]), old["name"]
        if old["kind"] != "KEYWORD_ONLY":
            assert now.index(new) == position, old["name"]
    for name, added in by_name.items():
        assert added["default"] is not None or added["kind"].startswith("VAR_"), name


@pytest.mark.parametrize("name", PYTHON_API)
def test_a_python_name_keeps_its_signature_and_fields(name):
    now, released = interface.describe(name), PYTHON_API[name]
    assert now.get("value") == released.get("value")
    for part in ("fields", "keys", "bases"):
        assert set(released.get(part, [])) <= set(now.get(part, [])), part
    if "parameters" in released:
        assert_takes_the_same_calls(now["parameters"], released["parameters"])


def test_a_taxonomy_keeps_its_two_mappings():
    taxonomy = load_default_taxonomy()
    assert taxonomy.name_to_id[taxonomy.id_to_name[1]] == 1
