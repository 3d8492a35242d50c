"""`gistbench run`, end to end over HTTP."""


def test_three_models_one_at_a_time(run, scores):
    first = run("-m", "weak", "--judge", "judge")
    assert first.stdout == "Need 3 models to build oracle, have 1. Run 2 more.\n"
    assert run("-m", "strong").stdout == "Need 3 models to build oracle, have 2. Run 1 more.\n"
    table = run("-m", "middling").stdout
    assert table.index("strong") < table.index("middling") < table.index("weak")
    assert list(scores()) == ["strong", "middling", "weak"]
