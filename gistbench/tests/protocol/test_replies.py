"""Reading replies."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gistbench.client.calls import Reply
from gistbench.client.reasoning import final_answer, json_answer
from gistbench.client.responses import read_response
from gistbench.prompts.loose_json import json_values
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
        f'[THINK][{{"interest": "Draft", "item_ids": []}}][/THINK]{ONE}',
        f'Maybe [{{"interest": "Draft", "item_ids": []}}]. No.\n{ONE}',
        f"[{ONE}]\nWith none, I would say [].",
        f"I would say [] if there were none, but: [{ONE}]",
    ],
)
def test_forms_of_one_interest(text):
    assert named(text) == [("Chess", ["1", "2"])]


@pytest.mark.parametrize(
    "text", ["[]", "```json\n[ ]\n```", '{"interests": []}', "None: []", f"[{ONE}]? No.\n[]"]
)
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
    assert set(read_mappings(text, ["a", "b"], {1}, {}).values()) <= {1}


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
        ('Maybe {"items": [0]}. No.\n[1, 2]', [1, 2]),
        ('Maybe {"items": [0]}.</ponder>[1]', [1]),
        ('Maybe {"items": [0]}. No.\n1, 2', [1, 2]),
        ('Maybe {"items": [0]}. No.\nNONE', []),
        ("Draft:\n[0]\nNo. The answer is [1].", [1]),
        ('{"items": [0]}\nThat rules out item [1].', [0]),
        ('{"items": [0]}\nLeft out: [1, 2]', None),
        ("These:\n[0]\n[2]", None),
        ("NONE", []),
        ("None.", []),
        ("[]", []),
        ('{"items": []}', []),
        ('{"items": [0, 99]}', None),
        ('{"items": [1, 2, 5]}', None),
        ('{"items": [1, 0, 0, 1, 1]}', None),
        ("[0, 0, 0, 0, 0]", None),
        ('{"items": [1, 0]}', [1, 0]),
        ('{"Items": [3]}', [3]),
        ('{"irrelevant_items": [3]}', None),
        ('{"items": [1], "irrelevant_items": [3]}', [1]),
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
    pairs = [(0, 31), ("1", "7"), (2, 999), (None, 7)]
    text = json.dumps({"mappings": [{"interest": n, "category": id_} for n, id_ in pairs]})
    assert read_mappings(text, ["a", "b", "c"], {7, 31}, {}) == {0: 31, 1: 7}
    assert read_mappings('{"mappings": [{"interest": 0, "category": 3', ["a"], {3, 31}, {}) == {}


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ([(1, "Chess"), (2, "Jazz music")], {0: 1, 1: 2}),  # numbered from 1
        ([(0, "Jazz music"), (1, "Chess")], {1: 1, 0: 2}),
        ([(0, '"chess"'), (1, "Jazz musics")], {0: 1, 1: 2}),
        ([(0, "Opera"), (1, "Jazz music")], {1: 2}),
        ([(1, None), (2, None)], {}),
    ],
)
def test_the_echoed_name_says_which_interest_is_mapped(given, read):
    mappings = [
        {"interest": number, "category": category, **({"name": name} if name else {})}
        for category, (number, name) in enumerate(given, 1)
    ]
    assert read_mappings(json.dumps(mappings), ["Chess", "Jazz music"], {1, 2}, {}) == read


scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | words
)
documents = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(words, inner), max_leaves=12
)


@given(st.lists(documents, max_size=3), st.sampled_from([None, 1]), st.booleans())
def test_valid_json_is_read_as_the_standard_decoder_reads_it(document, indent, escaped):
    text = json.dumps(document, indent=indent, ensure_ascii=escaped)
    [found] = json_values(text)
    assert (found.value, found.cut) == (json.loads(text, parse_int=str, parse_float=str), False)


PIECES = [
    *'[]{},:"\\ \n01-.e',
    "```",
    "null",
    "<think>",
    "</think>",
    "[THINK]",
    "<a>",
    "</a>",
    "\\ud800",
    "NONE",
    '"items"',
    '"interest"',
    '"item_ids"',
    ONE,
]


def test_damaged_replies_crash_no_reader():
    rng = random.Random(0)
    for _ in range(5000):
        text = rng.choice([f"[{ONE}, {ONE}]", '{"items": [0, 1]}', ""])
        for _ in range(rng.randrange(1, 8)):
            at = rng.randrange(len(text) + 1)
            text = (
                text[:at]
                + rng.choice(PIECES) * rng.choice([1, 1, 50])
                + text[at + rng.randrange(3) :]
            )
        text = json_answer(final_answer(text), truncated=rng.random() < 0.3)
        extraction = read_interests(text)
        for interest in extraction.interests if extraction else ():
            "".join([interest.name, *interest.item_ids]).encode()
        assert set(read_items(text, 2) or ()) <= {0, 1}
        assert set(read_mappings(text, ["a", "b"], {1}, {}).values()) <= {1}


FIELDS = (
    "choices message content delta finish_reason usage error code metadata raw "
    "prompt_tokens total_tokens cost type text"
)


def test_no_response_crashes_its_reader():
    rng = random.Random(0)

    def value(depth):
        if depth and rng.random() < 0.8:
            fields = {name: value(depth - 1) for name in rng.sample(FIELDS.split(), 4)}
            return rng.choice([fields, fields, [fields]])
        return rng.choice([None, True, -1, 7, 10**400, float("nan"), "", "²", "\ud800", "[", []])

    for _ in range(1000):
        body = rng.choice([value(3), {"choices": [{"message": value(2)}], "usage": value(1)}])
        text = rng.choice(["", "data: "]) + json.dumps(body)
        outcome = read_response(rng.choice([200, 200, 400]), {}, text)
        (outcome.text if isinstance(outcome, Reply) else outcome.message).encode()
