"""List filters, from text to a checked tree."""

import random

import pytest

from perdure.query import All, Any, Comparison, Field, Filter, FilterError, Not
from perdure.query.parser import MOST_CHARACTERS, MOST_COMPARISONS, MOST_DEPTH, parse

TYPES = ["Keyword", "KeywordList", "Text", "Int", "Double", "Bool", "Datetime", "Duration"]
FIELDS = {name: Field(name, name) for name in TYPES} | {
    name: Field(name, "Int") for name in ("Notes", "order", "with space")
}


def where(text):
    return parse(text, FIELDS).where


def compare(name, operator, *values):
    return Comparison(FIELDS[name], operator, values)


ONE, TWO, THREE = (compare("Int", "=", n) for n in (1, 2, 3))


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        (" \r\n\t", None),
        ("Int=1 or Int=2 AND Int=3", Any((ONE, All((TWO, THREE))))),
        ("(Int=1 Or Int=2)\r\nand Int=3", All((Any((ONE, TWO)), THREE))),
        ("NOT Int=1 AND Int=2", All((Not(ONE), TWO))),
        ("Int <> 1", compare("Int", "!=", 1)),
        ("Int >= -1", compare("Int", ">=", -1)),
        ("Int NOT IN (1, 2)", Not(compare("Int", "in", 1, 2))),
        ("Int BETWEEN 1 AND 2 AND Int=3", All((compare("Int", "between", 1, 2), THREE))),
        ("Keyword NOT STARTS_WITH 'a'", Not(compare("Keyword", "starts_with", "a"))),
        ("Text IS NULL", compare("Text", "is_null")),
        ("Text is not null", Not(compare("Text", "is_null"))),
        ("Notes = 1", compare("Notes", "=", 1)),
        ("`order` = 1", compare("order", "=", 1)),
        ("`with space` = 1", compare("with space", "=", 1)),
    ],
)
def test_grammar(text, tree):
    assert where(text) == tree


def test_group_by():
    assert parse("GROUP BY Keyword", FIELDS) == Filter(None, FIELDS["Keyword"])
    assert parse("Int = 1 group by `Keyword`", FIELDS) == Filter(ONE, FIELDS["Keyword"])


@pytest.mark.parametrize(
    ("name", "literal", "value"),
    [
        ("Keyword", "''", ""),
        ("Keyword", "'it''s'", "it's"),
        ("Keyword", r"'it\'s \\'", "it's \\"),
        ("Keyword", '''"a ""b"" ''c''"''', """a "b" ''c''"""),
        ("Keyword", "'AND 🙂\n'", "AND 🙂\n"),
        ("Int", "'12'", 12),
        ("Int", str(2**63 - 1), 2**63 - 1),
        ("Int", str(-(2**63)), -(2**63)),
        ("Double", "2", 2.0),
        ("Double", "-1.5e3", -1500.0),
        ("Bool", "TRUE", True),
        ("Bool", "'false'", False),
        ("Datetime", "'1970-01-01T00:00:01.000002999Z'", 1_000_002),
        ("Datetime", "'1970-01-01T02:00:00+02:00'", 0),
        ("Datetime", "'1970-01-02'", 86_400_000_000),
        ("Datetime", "5000", 5),
        ("Duration", "'1m30.5s'", 90_500_000),
        ("Duration", "'2ms'", 2000),
        ("Duration", "'01:00:01'", 3_601_000_000),
    ],
)
def test_a_literal_is_read_as_its_fields_type(name, literal, value):
    [read] = where(f"{name} = {literal}").values
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("keyword = 'a'", "did you mean Keyword"),
        ("Zzz = 1", "unknown field 'Zzz'; use Keyword, "),
        ("Int =", "ends too early"),
        ("(Int = 1", "ends too early"),
        ("Keyword = 'a", "never closed"),
        ("Keyword = Running", "unexpected 'Running' at character 11"),
        ("Int = 1; DROP TABLE activities", "character 8"),
        ("Int IN ()", "unexpected"),
        ("Int = 1 ORDER BY Int DESC", "ORDER BY is not supported"),
        ("Keyword = 1", "text in quotes"),
        ("Int = 1.5", "a whole number"),
        ("Int = true", "a whole number"),
        (f"Int = {2**63}", "a whole number"),
        ("Double = 1e999", "a number"),
        ("Double = 'nan'", "a number"),
        ("Bool = 1", "true or false"),
        ("Datetime > 'yesterday'", "a time such as"),
        ("Duration > '5 minutes'", "a duration such as"),
        ("Int STARTS_WITH 1", "does not apply"),
        ("Text > 'a'", "does not apply"),
        ("Keyword = 'a\0'", "NUL"),
        ("Keyword = '\ud800'", "not valid Unicode"),
    ],
    ids=ascii,
)
def test_an_error_names_its_cause(text, message):
    with pytest.raises(FilterError, match=message):
        where(text)


def test_an_error_stays_short_however_many_fields_there_are():
    many = {name: Field(name, "Int") for name in (f"{n:0500}" for n in range(100))}
    with pytest.raises(FilterError) as error:
        parse("Zzz = 1", many)
    assert len(str(error.value)) < 1000


@pytest.mark.parametrize(
    ("build", "limit"),
    [
        (lambda n: " OR ".join(["Int = 1"] * n), MOST_COMPARISONS),
        (lambda n: "NOT " * (n - 1) + "Int = 1", MOST_DEPTH),
        (lambda n: "Keyword = '".ljust(n - 1, "x") + "'", MOST_CHARACTERS),
    ],
)
def test_limits(build, limit):
    assert where(build(limit))
    with pytest.raises(FilterError, match=f"at most {limit:,}"):
        where(build(limit + 1))


def test_deep_nesting_does_not_exhaust_the_stack():
    assert where("(" * 5000 + "Int = 1" + ")" * 5000) == ONE
    with pytest.raises(FilterError, match="nest"):
        where("NOT " * 5000 + "Int = 1")


WORDS = [
    *["AND", "OR", "NOT", "IS", "NULL", "IN", "BETWEEN", "STARTS_WITH", "GROUP BY", "ORDER BY"],
    *"()',\"`\\=<>-.é\ufeff",
    *TYPES,
]
LITERALS = ["1", "-0", "9" * 30, "1e308", "1e999", "true", "''", "'1h'", "'٣'", "'99:99:99'"]
LITERALS += ["'9999-12-31T23:59:59-23:00'", "'0001-01-01T00:00+23:00'", f"'{'9' * 20}d'"]


@pytest.mark.parametrize("seed", range(4))
def test_any_text_gives_a_tree_or_a_filter_error(seed):
    chance = random.Random(seed)
    parsed = 0
    for _ in range(500):
        words = []
        for _ in range(chance.randint(1, 2)):
            words += ["OR", chance.choice(TYPES), chance.choice("=<"), chance.choice(LITERALS)]
        for _ in range(chance.choice([0, 0, 1, 3])):
            position = chance.randrange(1, len(words))
            words[position : position + chance.randrange(2)] = [chance.choice(WORDS + LITERALS)]
        try:
            parsed += isinstance(parse(" ".join(words[1:]), FIELDS), Filter)
        except FilterError as error:
            assert str(error)
    assert 0 < parsed < 500
