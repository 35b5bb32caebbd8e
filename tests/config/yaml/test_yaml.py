import random

import pytest

from monitor.config.fields import Address, Duration, Flag, Listed, Section, SeverityName, WholeNumber
from monitor.config.yaml import read_yaml, validate
from monitor.util.problems import InputError


class Sample(Section):
    late_after: Duration = 1
    limit: WholeNumber = 1
    enabled: Flag = True
    severity: SeverityName = "info"
    to: Listed[Address] = ()


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "f.yaml").write_text(text, encoding="utf-8")
        return read_yaml(tmp_path / "f.yaml")

    return read


def test_scalars_stay_text(read):
    [document] = read("a: [no, 22:00, 0755, 1.10, 2026-13-01, 'null', ~, null]\non:\n")
    assert document.data == {
        "a": ["no", "22:00", "0755", "1.10", "2026-13-01", "null", None, None],
        "on": None,
    }


def test_documents_and_merge_keys(read):
    documents = read("---\n---\nx: &x {a: 1, b: 1}\ny: {b: 2, <<: [*x]}\n---\nz: 1\u3000\n")
    assert [each.data for each in documents] == [
        {"x": {"a": "1", "b": "1"}, "y": {"a": "1", "b": "2"}},
        {"z": "1"},
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 1\na: 2", "given twice, on lines 1 and 3"),
        ("a:\n\tb: 1", ":2: .*tab"),
        ("a:\n\u3000b: 1", ":2: .*full-width space"),
        ("a：1\nb: 2", ":1: .*full-width colon"),
        ("a: {{ x }} y", "starts with {{"),
        ("a: *.x", r"starts with \*"),
        ("a: >\nb: 1", "starts with >"),
        ("a: > 5", "starts with >"),
        ("when: ! backlog > 1", "starts with !"),
        ('a: 1\nb: "\\0"', ":2: An escape"),
        ("a: !x", "starts with !"),
        ("```yaml\na: 1\n```", "Markdown code fence"),
        ("summary: Queue: {{ queue }}", "colon and a space"),
        ("- {a: b, c: {{ x }} y}", "starts with {{"),
        ("when: !(backlog > 1)", "starts with !"),
        ("a: b: c", "colon and a space"),
        ("a:\n  b:c\n  d: 1", ":2: .*colon and a space"),
        ("a: 'x\nb: 1", ":1: .*never closed"),
        ("a: &word\nb: 1", "starts with &"),
        ("a: &a [*a]", "limit of 20 levels"),
        ("a: {<<: b}", "Only a section"),
        ("a: \x1b[2J", "control character"),
        ("[" * 2000, "limit of 20 levels"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), "100,000"),
    ],
    ids=lambda value: value[:20],
)
def test_slips_are_explained(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("text", ["w: a > bad", "w: 'a > bad'", "w: >-\n  a >\n  bad", "w: a\n  > bad"])
def test_an_offset_points_into_the_value(read, text):
    problem = read(text)[0].problem(("w",), "", offset=4)
    assert problem.excerpt[problem.place.column - 1 :].startswith("bad")


def test_spellings_are_folded(read):
    text = "Late-After: ５ min\nLIMIT: 1,000\nenabled: No\nseverity: Critical\nto: Al <a@x.jp>; b@x.jp"
    expected = Sample(late_after=300, limit=1000, enabled=False, severity="critical", to=("a@x.jp", "b@x.jp"))
    assert validate(Sample, read(text)[0]) == expected


def test_every_problem_is_told_at_once(read):
    with pytest.raises(InputError) as raised:
        validate(Sample, read("late_after: 15\nlimt: 1\nseverity: critcal\nto:\nlimit: 1,5")[0])
    assert [(each.place.line, each.cause, each.mend) for each in raised.value.problems] == [
        (1, "`late_after` needs a unit.", "Write a number and a unit, such as 90s, 15m or 1h30m."),
        (2, "Unknown key `limt`.", "Did you mean `limit`?"),
        (3, "`severity` is not one of the choices.", "Did you mean `critical`?"),
        (5, "`limit` is not a whole number.", "Write digits, such as 1000 or 1,000."),
    ]


def test_two_spellings_of_one_key(read):
    with pytest.raises(InputError, match=r":2: `To` is the same key as `to`"):
        validate(Sample, read("to:\nTo: x")[0])


def test_a_merged_key_is_placed_where_it_is_written(read):
    assert read("x: &x\n  a: 1\ny:\n  <<: [*x]")[0].problem(("y", "a"), "").place.line == 2


def test_no_text_ends_in_a_traceback(read):
    pieces = [
        *"[]{},:-?*&!|>'\"#%\\\t\n\n  \u3000",
        "to: ",
        "limit: ",
        "<<: ",
        "&a ",
        "*a",
        "---\n",
        "x",
        "\\U",
    ]
    chance, refused = random.Random(1), 0
    for _ in range(1000):
        try:
            for document in read("".join(chance.choices(pieces, k=chance.randint(1, 10)))):
                validate(Sample, document)
        except InputError as error:
            refused += bool(str(error))
    assert refused > 500
