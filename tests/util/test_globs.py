import pytest

from monitor.util.globs import Names, compile_globs, is_exact, matches


@pytest.mark.parametrize(
    ("globs", "text", "expected"),
    [
        ("incident.*", "Incident.Updated", True),
        ("incident.*", "incidentXupdated", False),
        ("incident", "incident.updated", False),
        (["a", "B?"], "bc", True),
        ([], "", False),
        ("*", "two\nlines", True),
        ("flow_engine.[0-9]", "flow_engine.[0-9]", True),
        ("flow_engine.[0-9]", "flow_engine.3", True),
        ("flow_engine.[0-9]", "flow_engine.[0-2]", False),
        ("*.[0-2]", "flow_engine.[0-2]", True),
        ("a[", "A[", True),
        ("[z-a]", "[z-a]", True),
        ("通知.*", "通知.メール", True),
        ("*a" * 40 + "b", "a" * 200, False),
    ],
)
def test_matching(globs, text, expected):
    assert matches(globs, text) is expected
    assert compile_globs(globs)(text) is expected


def test_only_a_glob_without_wildcards_is_exact():
    assert [is_exact(glob) for glob in ("a.b", "a*", "a?", "a[bc]")] == [True, False, False, False]


@pytest.mark.parametrize("globs", [["a*"], ["A.B", "*c"], ["f.[0-9]"], ["?"], ["z"], ["*"], []])
def test_an_index_finds_what_trying_each_name_finds(globs):
    names = ["a", "a.b", "A.c", "ab", "b", "f.[0-9]", "f.1", "通"]
    assert set(Names(names).matching(globs)) == {name for name in names if matches(globs, name)}
