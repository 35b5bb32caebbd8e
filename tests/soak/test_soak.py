import pytest

from tests.soak.killing import soak
from tests.soak.oracle import USUAL, Arrival, Incident, faults

pytestmark = pytest.mark.slow

FIRST, SECOND = Incident("prod", "mail", 1), Incident("prod", "mail", 2)
RECORDS = [(FIRST, "resolved"), (SECOND, "resolved")]
NEWS = {"a": ("firing", FIRST), "b": ("resolved", FIRST), "c": ("firing", SECOND), "d": ("resolved", SECOND)}


def test_a_few_kills_lose_nothing(tmp_path):
    outcome = soak(tmp_path, seed=2, kills=5)
    assert outcome.faults == []
    assert len(outcome.world.incidents) >= 3


def test_the_oracle_finds_a_lost_digest_and_a_broken_thread():
    usual, mail = Incident("prod", USUAL, 1), "ops@example.com"
    start = Arrival(mail, "a", "firing", (FIRST,), True, True, frozenset({"<1>"}))
    end = Arrival(mail, "b", "resolved", (FIRST,), True, True, frozenset({"<2>"}))
    found = faults([FIRST, usual], [start, end], [(FIRST, "resolved"), (usual, "resolved")], [mail], 0)
    assert found == [f"{mail}: prod/mail/1 ended outside its thread", f"{mail}: no digest listed {usual}"]


def heard(story):
    """A letter for each notice taken; a capital for the same news under another id."""
    news = ((letter, *NEWS[letter.lower()]) for letter in story)
    return [Arrival("hook", letter, status, (incident,), True, True) for letter, status, incident in news]


@pytest.mark.parametrize(
    ("story", "records", "finding"),
    [
        ("abcd", RECORDS, None),
        ("aabcd", RECORDS, None),
        ("abd", RECORDS, "never heard that prod/mail/2 was firing"),
        ("bacd", RECORDS, "out of turn that prod/mail/1 was resolved"),
        ("abcda", RECORDS, "out of turn that prod/mail/1 was firing"),
        ("aAbcd", RECORDS, "came under 2 ids"),
        ("aabbcd", RECORDS, "2 confirmed notices came again"),
        ("abcd", RECORDS[:1], "prod/mail/2 has 0 records"),
        ("abcd", RECORDS + RECORDS[:1], "prod/mail/1 has 2 records"),
        ("abcd", [RECORDS[0], (SECOND, "firing")], "still firing"),
    ],
)
def test_the_oracle_finds_each_broken_promise(story, records, finding):
    found = faults([FIRST, SECOND], heard(story), records, ["hook"], interruptions=1)
    assert [finding in each for each in found] == ([True] if finding else [])
