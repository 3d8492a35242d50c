import pytest

from gistbench.files import parse_number


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("4,5", 4.5),
        ("1,287", 1.287),
        ("1.287", 1.287),
        ("1,287.5", 1287.5),
        ("-1.287,5", -1287.5),
        ("1\xa0287", 1287),
        ("1'287.25", 1287.25),
        ("1,775,170,889", 1_775_170_889),
        ("１２．５", 12.5),
        ("1,287,5", None),
        ("1,28.5", None),
        ("1 28", None),
        ("inf", None),
    ],
)
def test_a_mark_is_for_thousands_only_where_it_can_be_nothing_else(text, number):
    assert parse_number(text) == number
