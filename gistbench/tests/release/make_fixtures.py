"""Have the release (commit 8464f5d) write `recorded/`, and `fixtures/version4` if it is missing.

    python gistbench/tests/release/make_fixtures.py CHECKOUT_OF_THE_RELEASE

Run this to add a scenario, never to make a failing test pass: users cannot write their files again.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
FILES = ["log.csv", "prompt.txt", "oracle.json", "mine.jsonl", "results.db", "results.db.cache"]


@contextmanager
def scratch_folder():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        yield
        os.chdir(HERE)


def laid_out(value, indent=""):
    """JSON with a line for each innermost object or list, which keeps a recording short."""
    children = value.values() if isinstance(value, dict) else value
    if not isinstance(value, dict | list) or not any(isinstance(c, dict | list) for c in children):
        return json.dumps(value, ensure_ascii=False)
    inner = indent + " "
    if isinstance(value, list):
        lines = [inner + laid_out(child, inner) for child in value]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    lines = [f"{inner}{json.dumps(key)}: {laid_out(child, inner)}" for key, child in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def record(name, document):
    path = HERE / "recorded" / f"{name}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(laid_out(document) + "\n", encoding="utf-8")


def remove_paths(store):
    """A run notes its files' absolute paths. This is the only edit to what the release stored."""
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        db.execute("UPDATE runs SET details = replace(details, ?, '/data')", (str(Path.cwd()),))
        db.execute("VACUUM")


def make():
    """Runs on the release's source, with the scenarios of this tree."""
    import gistbench.tests

    gistbench.tests.__path__[:] = [str(HERE.parent)]
    from gistbench.tests.release import citing, interface, reading, version4
    from gistbench.tests.release.recordings import FIXTURES, copy_fixtures
    from gistbench.tests.release.session import Server

    record("commands", interface.commands())
    record("python_api", interface.python_api())

    if not (FIXTURES[4] / "results.db").exists():
        with scratch_folder(), Server() as server:
            version4.write_files(server)
            record("stored_fields", version4.stored_fields())
            remove_paths("results.db")
            for name in FILES:
                shutil.copy(name, FIXTURES[4])

    if not (FIXTURES[4] / "cite.cache").exists():
        with scratch_folder(), Server() as server:
            record("rate_a_file", citing.rate_a_file(server))
            shutil.copy("cite.cache", FIXTURES[4])

    for version, scenarios in reading.SCENARIOS.items():
        for scenario in scenarios:
            with scratch_folder(), Server() as server:
                copy_fixtures(version)
                record(f"reading_version{version}/{scenario.__name__}", scenario(server))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as cache:
        environment = {k: v for k, v in os.environ.items() if "OPENAI_" not in k}
        environment |= {
            "GISTBENCH_CACHE": cache,
            "ORT_DISABLE_TELEMETRY": "1",
            "PYTHONPATH": str(Path(sys.argv[1]).resolve()),
        }
        command = [sys.executable, "-B", "-c", "import make_fixtures; make_fixtures.make()"]
        sys.exit(subprocess.run(command, cwd=HERE, env=environment).returncode)
