import itertools
import random

import pytest

from monitor.model.measures import MEASURES
from monitor.rules.conditions import Comparison
from monitor.rules.parser import MAX_LENGTH, MAX_NESTING, ConditionError, parse_condition


@pytest.mark.parametrize(
    ("clean", "spellings"),
    [
        (
            Comparison("oldest_wait", ">", 300),
            [
                "oldest_wait>5m",
                "OLDEST_WAIT > 5 MIN",
                "oldest_wait > 5 minutes",
                "ｏｌｄｅｓｔ＿ｗａｉｔ　＞　５ｍ",
                "5m < oldest_wait",
                "(oldest_wait\n>\u00a04m 60s)\u200b",
                "oldest_wait > 300,000ms",
            ],
        ),
        (Comparison("oldest_wait", "<=", 5400), ["oldest_wait ≦ 1h30m", "oldest_wait =< 1.5 hours"]),
        (Comparison("oldest_wait", "!=", 0), ["oldest_wait <> 0", "oldest_wait ≠ 0s"]),
        (Comparison("backlog", "==", 1000), ["backlog = 1,000", "backlog == 1_000", "backlog ＝ １，０００"]),
        (
            Comparison("error_ratio", ">=", 0.07),
            ["error_ratio >= 7%", "error_ratio ≥ 7 ％", "error_ratio => .07", "error_ratio >= 7 percent"],
        ),
        (Comparison("created", ">", "finished"), ["created > finished"]),
    ],
)
def test_spellings(clean, spellings):
    assert [parse_condition(text).root for text in spellings] == [clean] * len(spellings)


def test_not_binds_before_and_before_or():
    meant = parse_condition("late > 1 or ((not (errors > 2)) and idle_for > 3m) or backlog > 4").root
    assert parse_condition("late > 1 OR Not errors > 2 AND idle_for > 3 m or backlog > 4").root == meant
    assert parse_condition("late > 1 || !errors > 2 && idle_for > 3m || backlog > 4").root == meant


@pytest.mark.parametrize(
    ("marked", "said"),
    [
        ("backlog > 1 and ^oldest_wiat > 5m", "Did you mean `oldest_wait`?"),
        ("oldest_wait > ^5", "Write 5s, 5m or 5h"),
        ("oldest_wait > ^5%", "is a duration, but 5% is a ratio"),
        ("backlog > ^5m", "is a plain number, but 5m is a duration"),
        ("error_ratio > ^5", "Did you mean 5%?"),
        ("error_ratio > ^101%", "never above 1"),
        ("backlog > ^-1", "never below 0"),
        ("backlog > ^oldest_wait", "but oldest_wait is a duration"),
        ("backlog > ^1,5", "not a clear number"),
        ("backlog > ^1.000,5", "not a clear number"),
        ("backlog > ^" + "9" * 400, "not a clear number"),
        ("backlog > 5^k", "not a unit"),
        ("oldest_wait > 5^年", "not a unit"),
        ("oldest_wait > 5 ^minuts", "not a unit"),
        ("oldest_wait > 1h^30", "lacks a unit"),
        ("oldest_wait > 1h ^-5m", "not a clear number"),
        ("backlog >^", "the condition ends"),
        ("^", "expected a measure"),
        ("backlog^", "expected one of"),
        ("^(backlog > 1", "never closed"),
        ("backlog > 1^)", "closes nothing"),
        ("1 < backlog ^< 5", "expected `and` or `or`"),
        ("^1 > 2", "two numbers"),
        ("created > 2 ^* finished", "no arithmetic"),
        ("^queue == default", "is a label"),
        ("^count > 1", "table rules"),
        ("^" + "x" * (MAX_LENGTH + 1), "longer than 2,000"),
        ("(" * MAX_NESTING + "^(backlog > 1", "nested more than 20"),
        ("not " * MAX_NESTING + "^not backlog > 1", "nested more than 20"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_are_named_and_placed(marked, said):
    with pytest.raises(ConditionError) as caught:
        parse_condition(marked.replace("^", ""))
    assert said in f"{caught.value.cause} {caught.value.mend}"
    assert caught.value.offset == marked.index("^")


def test_each_subject_has_its_own_names():
    condition = parse_condition("count > 1 and oldest > 1h or MIN( a.b ) < -2.5", "table")
    assert condition.names == ("count", "oldest", "min(a.b)")
    for text, subject in (("backlog > 1", "table"), ("max() > 1", "table"), ("jobs > 1", "events")):
        with pytest.raises(ConditionError):
            parse_condition(text, subject)


def test_falling_measures():
    text = "created == 0 or jobs < 2 or not nodes > 1 or late > finished or (errors > 1 and errors < 5)"
    assert parse_condition(text).falling == {"created", "jobs", "nodes", "finished"}


@pytest.mark.parametrize(
    ("text", "grounds"),
    [
        ("late > 0 or errors > 0 or (backlog > 0 and errors > 0)", {"late"}),
        ("(late > 0 and backlog > 0) or errors > 0", {"late", "backlog"}),
        ("not (errors > 0 and late > 0)", {"errors"}),
        ("late > 0 and not jobs > 0", {"late"}),
    ],
)
def test_grounds(text, grounds):
    values = {"late": 1, "backlog": 1, "errors": 0, "jobs": None}
    assert parse_condition(text).grounds(values, {"jobs"}) == grounds


def test_logic_agrees_with_trying_both_values_of_each_unknown():
    """Each measure is named once, so three-valued logic decides just when every completion agrees."""
    chance = random.Random(7)

    def expression(names):
        if len(names) == 1:
            return f"{chance.choice(['', 'not '])}{names[0]} > 0"
        cut = chance.randrange(1, len(names))
        text = f"{expression(names[:cut])} {chance.choice(['and', 'or'])} {expression(names[cut:])}"
        return chance.choice(["{}", "({})", "not ({})"]).format(text)

    names = ["late", "errors", "backlog", "jobs"]
    for text in (expression(names) for _ in range(40)):
        code, judge = compile(text, "condition", "eval"), parse_condition(text).judge
        for given in itertools.product([0, 1, None], repeat=len(names)):
            completions = itertools.product(*([0, 1] if value is None else [value] for value in given))
            outcomes = {eval(code, dict(zip(names, each, strict=True))) for each in completions}
            expected = outcomes.pop() if len(outcomes) == 1 else None
            assert judge(dict(zip(names, given, strict=True)), ()) is expected, (text, given)


def test_any_damaged_condition_is_either_refused_in_place_or_can_be_judged():
    chance = random.Random(11)
    pieces = [
        *"()<>=!%,._- 0159mhsé\0²İ½５（\ud800",
        "and",
        "not ",
        " or ",
        "min(",
        "1e9",
        "backlog",
        "count",
    ]
    seeds = {
        "queues": "oldest_wait > 1h30m or not (late >= 1,000 and error_ratio > 5%)",
        "table": "count > 5 and max(a.b) <= -1.5 or oldest > 2 min",
    }
    accepted = 0
    for subject in chance.choices(list(seeds), k=4000):
        text = seeds[subject]
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text) + 1)
            text = text[:at] + chance.choice(pieces) + text[at + chance.randrange(4) :]
        try:
            condition = parse_condition(text, subject)
        except ConditionError as error:
            offset = error.offset
        else:
            accepted, offset = accepted + 1, 0
            assert condition.judge(dict.fromkeys([*MEASURES, *condition.names], 1), ()) in (True, False)
        assert 0 <= offset <= len(text), text
    assert accepted > 20
