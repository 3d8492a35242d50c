import json

import pytest


@pytest.fixture
def audit(cli):
    """An audit's JSON."""

    def invoke(*arguments, exit_code=0):
        return json.loads(cli("audit", *arguments, "--json", exit_code=exit_code).stdout)

    return invoke
