"""What the release did, and how today's results are compared with it."""

import json
import shutil
from pathlib import Path

import pytest

from gistbench.tests.release.session import Server

HERE = Path(__file__).parent
RECORDED = HERE / "recorded"
FIXTURES = {1: HERE / "fixtures", 4: HERE / "fixtures" / "version4"}
"""The files that each release wrote, by the version of its store."""

# Sentences for people, which may be reworded. Their keys must stay.
PROSE = {"caveats", "citation_note", "formula", "note", "notes", "summary", "waiting"}


def copy_fixtures(version):
    """Copy a release's files into the working folder."""
    for path in filter(Path.is_file, FIXTURES[version].iterdir()):
        shutil.copy(path, path.name)


def replay(scenario, version, folder):
    """Run a scenario on a release's files, and check that it sees what `folder` has recorded."""
    copy_fixtures(version)
    with Server() as server:
        seen = scenario(server)
    assert_as_released(seen, recorded(f"{folder}/{scenario.__name__}"))
    return seen


def recorded(name):
    return json.loads((RECORDED / f"{name}.json").read_text(encoding="utf-8"))


def differences(now, released, place="$"):
    """Each released key or value that `now` lacks. It may add keys, but not items or requests."""
    if isinstance(released, dict) and isinstance(now, dict):
        if place.endswith(".requests"):
            released = {stage: [] for stage in now} | released
        for key, value in released.items():
            if key not in now:
                yield f"{place}.{key} is missing"
            elif key not in PROSE:
                yield from differences(now[key], value, f"{place}.{key}")
            elif value and not (now[key] and type(now[key]) is type(value)):
                yield f"{place}.{key} is {now[key]!r}, but was {value!r}"
    elif isinstance(released, list) and isinstance(now, list) and len(now) == len(released):
        for index, pair in enumerate(zip(now, released, strict=True)):
            yield from differences(*pair, f"{place}[{index}]")
    elif now != (pytest.approx(released, abs=1e-9) if isinstance(released, float) else released):
        yield f"{place} is {now!r}, but was {released!r}"


def assert_as_released(now, released):
    found = list(differences(now, released))
    assert not found, "\n".join([f"{len(found)} differences from the release:", *found[:20]])
