"""In CI, a test that cannot get what it needs fails the run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SKIPS = {
    "test_module.py": "pytest.importorskip('no_model_library')",
    "test_mark.py": "@pytest.mark.skip(reason='no model')\ndef test(): pass",
    "test_body.py": "def test(): pytest.skip('no model')",
    "folder/conftest.py": "pytest.importorskip('no_model_library')",
}


@pytest.mark.parametrize(
    ("ci", "may_skip", "exit_code", "summary"),
    [
        ("", "", 0, "4 skipped"),
        ("true", "", 1, "1 failed, 3 errors"),
        ("true", "library", 1, "1 failed, 2 skipped, 1 error"),
    ],
)
def test_a_skip_fails_in_ci_unless_it_is_allowed(ci, may_skip, exit_code, summary):
    Path("folder").mkdir()
    for name, code in SKIPS.items():
        Path(name).write_text(f"import pytest\n{code}\n")
    options = ["-q", "-p", "gistbench.tests.conftest", "--continue-on-collection-errors"]
    ended = subprocess.run(
        [sys.executable, "-m", "pytest", *options],
        env={**os.environ, "CI": ci, "GISTBENCH_MAY_SKIP": may_skip},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == exit_code
    assert ended.stdout.splitlines()[-1].startswith(f"{summary} in ")
