"""Reading replies."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gistbench.client.reasoning import final_answer
from gistbench.prompts.replies import read_interests, read_items, read_mappings

ONE = '{"interest": "Chess", "item_ids": ["1", "2"]}'


def named(text):
    extraction = read_interests(final_answer(text))
    return extraction and [(interest.name, interest.item_ids) for interest in extraction.interests]


@pytest.mark.parametrize(
    "text",
    [
        f"[{ONE}]",
        f"```json\n[{ONE}]\n```",
        f"From items [1] and [2] {{sic}}, I get:\n[{ONE}]\nSee [1].",
        f"[{ONE},]",
        '[{"interest": "Chess", "item_ids": ["1", "2",],},]',
        f'{{"interests": [{ONE}], "notes": []}}',
        '[{"interest": "Chess", "item_ids": [1, 2]}]',
        '[{"interest": "Chess", "item_ids": [[1], [2]]}]',
        ONE,
        f'<think>[{{"interest": "Draft", "item_ids": []}}]</think>[{ONE}]',
        f'Maybe [{{"interest": "Draft", "item_ids": []}}]?</think>\n[{ONE}]',
        f"<|channel|>analysis<|message|>[]<|end|><|channel|>final<|message|>[{ONE}]<|return|>",
        f"analysisWe need [].assistantfinal[{ONE}]",
        f"I would say [] if there were none, but: [{ONE}]",
    ],
)
def test_forms_of_one_interest(text):
    assert named(text) == [("Chess", ["1", "2"])]


@pytest.mark.parametrize("text", ["[]", "```json\n[ ]\n```", '{"interests": []}', "None: []"])
def test_an_empty_array_is_valid(text):
    assert named(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "",
        "The user likes chess (items 1, 2).",
        "See [1] and [2].",
        "- [x] Chess\n- [ ] Jazz",
        '["Chess", "Jazz"]',
        '[{"interest": "...", "item_ids": ["...", ...]}, ...]',
        '[{"interest": "...", "item_ids": ["..."]}]',
        '[{"name": "Chess", "item_ids": []}]',
        '{"name": "Chess", "item_ids": []}',
        '[{"interest": "Chess", "item_ids": ["1", "2"',
        f"<think>Perhaps [{ONE}]",
        "[" * 5000,
        "[",
    ],
    ids=lambda text: text[:30],
)
def test_unusable_extractions(text):
    assert named(text) is None


def test_numbers_for_ids_keep_their_spelling():
    text = '[{"interest": "A", "item_ids": [007, 122000000000000001, 1.10, 0]}]'
    assert named(text) == [("A", ["007", "122000000000000001", "1.10", "0"])]


awkward = st.sampled_from(
    [",]", ",}", "```", '"', "\\", "</think>", "<think>", "assistantfinal", "["]
)
words = st.lists(awkward | st.text(max_size=5), max_size=4).map(lambda parts: "x" + "".join(parts))
profiles = st.lists(st.tuples(words, st.lists(words, max_size=3)), min_size=1, max_size=4)


def dumped(profile, **options):
    return [json.dumps({"interest": name, "item_ids": ids}, **options) for name, ids in profile]


@given(profiles, st.sampled_from(["[{}]", "[{},]", "```json\n[{}]\n```", "Here:\n[{}]\nDone."]))
def test_a_valid_string_is_never_altered(profile, form):
    assert named(form.format(",".join(dumped(profile, ensure_ascii=False)))) == profile


@given(profiles, st.sampled_from(["[", '{"interests": [']), st.data())
def test_a_truncated_array_keeps_exactly_its_whole_interests(profile, opening, data):
    parts = dumped(profile)
    text = opening + ",".join(parts)
    cut = data.draw(st.integers(len(opening), len(text)))
    ends = [len(opening + ",".join(parts[: n + 1])) for n in range(len(parts))]
    whole = profile[: sum(end <= cut for end in ends)]
    assert named(text[:cut]) == (whole or None)
    assert not whole or read_interests(text[:cut]).truncated


@given(st.text('[]{},:" 01\\\nitems', max_size=40) | st.text())
def test_no_text_crashes_a_reader(text):
    read_interests(text)
    assert set(read_items(text, 2) or ()) <= {0, 1}
    assert set(read_mappings(text, 2, {1}).values()) <= {1}


@pytest.mark.parametrize(
    ("text", "picks"),
    [
        ('{"items": [2, 0, 2]}', [2, 0]),
        ('Item [1] is off topic.\n```json\n{"items": ["0", 2,]}\n```', [0, 2]),
        ('{"result": {"items": [0, 2]}}', [0, 2]),
        ("0, 2", [0, 2]),
        ("item_0, item_2", [0, 2]),
        ("[0], [2]", [0, 2]),
        ("[0, 2]", [0, 2]),
        ("The relevant ones are: [2]", [2]),
        ("NONE", []),
        ("None.", []),
        ("[]", []),
        ('{"items": []}', []),
        ('{"items": [0, 99]}', [0]),
        ('{"items": [99]}', None),
        ('{"items": [0, 1', None),
        ('{"items": [true]}', None),
        ('{"items": [-1]}', None),
        ("The following 2 items fit: 1. NFL highlights", None),
        ("Item [2] does not fit.", None),
        ("None of them but [2]", None),
        ("", None),
    ],
)
def test_a_judges_picks(text, picks):
    assert read_items(text, 5) == picks


def test_only_valid_mappings_are_kept():
    pairs = [(0, 31), ("1", "7"), (2, 999), (9, 31), (None, 7)]
    text = json.dumps({"mappings": [{"interest": n, "category": id_} for n, id_ in pairs]})
    assert read_mappings(text, 3, {7, 31}) == {0: 31, 1: 7}
    assert read_mappings('{"mappings": [{"interest": 0, "category": 3', 1, {3, 31}) == {}
