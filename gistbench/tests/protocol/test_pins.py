"""What must not change by accident. If a prompt or a test changes, bump `PROTOCOL_VERSION`."""

from pathlib import Path

from gistbench.client.cache import call_key
from gistbench.records.board import PROTOCOL_VERSION, Board, Sampling
from gistbench.seeds import digest
from gistbench.tests.stores import THREE


def test_the_prompts_of_a_run(run, server):
    Path("t.csv").write_text("category_id,category_name\n1,Games\n2,Sports\n3,Arts\n")
    run(*THREE, "--taxonomy", "t.csv")
    prompts = digest(sorted(call.key for call in server.calls))
    assert (PROTOCOL_VERSION, prompts[:16]) == (1, "806abedad3b138ae")


def test_a_cache_key():
    """Changing it would make everybody pay again."""
    key = call_key("m", [{"role": "user", "content": "é"}], Sampling(max_tokens=5))
    assert key.hex()[:16] == "532c542a01959e9a"


def test_a_signature():
    assert Board("a" * 64, "j", "none").signature == (
        "data:aaaaaaaaaaaa|judge:j|taxonomy:none|rule:2E+/3I+/1E+2I+,max3I-,max2E-"
        "|is:5of50,pool1000|seed:42|protocol:1"
    )
