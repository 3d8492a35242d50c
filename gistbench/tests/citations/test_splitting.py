import pytest
from hypothesis import given
from hypothesis import strategies as st

from gistbench.citations.reading import split_answer


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("One is [1]. Two is [2][3].", [("One is.", (1,)), ("Two is.", (2, 3))]),
        ("One. [1] Two.[2]Three.", [("One.", (1,)), ("Two.", (2,)), ("Three.", ())]),
        ("One.\n[1] Two.", [("One.", (1,)), ("Two.", ())]),
        ("[1] One. Two.", [("One.", (1,)), ("Two.", ())]),
        ("Both [1, 2].", [("Both.", (1, 2))]),
        ("High [11][120].", [("High.", (11, 120))]),
        ("One [1].\n\n\nTwo [2].\r\n", [("One.", (1,)), ("Two.", (2,))]),
        ("It is not a good source of iron [1].", [("It is not a good source of iron.", (1,))]),
        ("All [1-3], [5] of it [2].", [("All of it.", (1, 2, 3, 5))]),
        ("Odd ([1]; [2]) [^3] [[4]] [5](http://a.b/7).", [("Odd.", (1, 2, 3, 4, 5))]),
        ("他来了【1】。她走了。[2]", [("他来了。", (1,)), ("她走了。", (2,))]),
        ("<think>Use [9].</think>Yes [1].", [("Yes.", (1,))]),
        ("<thinking>Never ends [9].", []),
        (
            "Dr. Li paid $3.50, e.g. in ASP.NET [1].",
            [("Dr. Li paid $3.50, e.g. in ASP.NET.", (1,))],
        ),
        ("1. First [1].\n---\n2. Second", [("1. First.", (1,)), ("2. Second", ())]),
        ("**Bold.** Next [1].", [("**Bold.**", ()), ("Next.", (1,))]),
        ("See `a[0]` and Roe [1973] [1].", [("See `a[0]` and Roe [1973].", (1,))]),
        ("Play B♭ now. Stop.", [("Play B♭ now.", ()), ("Stop.", ())]),
        ("42.[1]", [("42.", (1,))]),
        ("[1]", []),
        ("", []),
    ],
)
def test_split(answer, expected):
    assert split_answer(answer, 10) == expected


@given(st.lists(st.sampled_from([*"aB .!?\"'()*\n。他é♭😀", ". A", "[1]", " [2, 12]"])))
def test_no_letter_and_no_citation_is_lost(parts):
    answer = "A" + "".join(parts)
    statements = split_answer(answer, 3)
    letters = [letter for statement in statements for letter in statement.text if letter.isalpha()]
    assert letters == [letter for letter in answer if letter.isalpha()]
    cited = {number for statement in statements for number in statement.citations}
    assert cited == {n for n, marker in ((1, "[1]"), (2, "[2,"), (12, "12]")) if marker in answer}
