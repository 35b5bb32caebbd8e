import random
from urllib.parse import quote, quote_plus

import pytest

from monitor.queries.grammar import parse_time
from monitor.queries.lint import flaws
from monitor.queries.query import bounded, equals, fields_of, literal
from tests.support.connection import connect
from tests.support.simulator import NOW

FILTER = "state=ready^nameLIKE100% a+b&c^NQqueueNOT INx,y"


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", "t>1"),
        ("a=1^", "a=1^t>1"),
        ("a=1^^", "a=1^^^t>1"),
        ("a=x^^y^^^b=2", "a=x^^y^^^b=2^t>1"),
        ("a=1^ORb=2^EQ", "a=1^ORb=2^t>1"),
        ("a=1^NQb=2^NQ", "a=1^t>1^NQb=2^t>1"),
        ("NQORa=1^ORDERBYDESCa^b=2^GROUPBYc", "a=1^b=2^t>1"),
        ("ORDERBYa^NQ^EQ", "t>1"),
        (" nameLIKE50%25 \n", "nameLIKE50%25^t>1"),
        ("state=ready%5Equeue=input", "state=ready^queue=input^t>1"),
    ],
)
def test_a_bound_limits_every_part(query, expected):
    assert bounded(query, "t>1") == expected


def pasted_forms(query):
    address = f"sysevent_list.do?sysparm_query={quote(query, safe='')}&sysparm_view="
    yield quote(query, safe="")
    yield quote_plus(query)
    yield address
    yield f"https://acme.example.com/{address}#top"
    yield f"https://acme.example.com/nav_to.do?uri={quote('/' + address, safe='')}"
    yield f"https://acme.example.com/now/nav/ui/classic/params/target/{quote(address, safe='')}"


@pytest.mark.parametrize("pasted", list(pasted_forms(FILTER)))
def test_encoded_text_and_list_addresses_read_as_their_filter(pasted):
    assert (bounded(pasted), flaws(pasted)) == (FILTER, [])


def test_fields_include_the_other_side_of_a_comparison():
    query = "GOTOa.b=1^ORcMORETHANd@hour@after@1^NQa.bGT_FIELDe^ORDERBYz"
    assert fields_of(query) == ("a.b", "c", "d", "e")


def test_times():
    assert literal(NOW + 0.999) == "2026-11-01 12:00:00"
    assert parse_time("2026-11-01 12:00:00") == NOW
    for text in ("", "2026-11-01", "2026-11-01T12:00:00", "2026-02-30 00:00:00"):
        with pytest.raises(ValueError, match=r"date-time|day"):
            parse_time(text)


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("State=ready", "lower case"),
        ("state = ready", "spaces"),
        (" state=ready", "spaces"),
        ("state", "operator"),
        ("namelikefoo", "operator"),
        ("nameNOTLIKEa", "NOT LIKE"),
        ("state<>ready", "!="),
        ("state==ready", "Write =."),
        ("nameEMPTYSTRING", "ISEMPTY"),
        ("nameISEMPTYstate=ready", "takes no value"),
        *((f"name{operator}", "no value") for operator in ("LIKE", "STARTSWITH", "NOT IN", "IN", ">")),
        ("sizeBETWEEN1@", "both"),
        ("opened_atONToday", "both"),
        ("sys_created_on>yesterday", "as a time"),
        ("due>01/11/2026", "as a time"),
        ("due<2026-11-01T00:00:00Z", "as a time"),
        ("dueRELATIVEGT@day@ago@1", "dayofweek"),
        ("dueRELATIVEGT@minute@5", "incomplete"),
        ("processedMORETHANprocess_on@minute@after@5", "hour"),
        ("aSAMEASb@minute", "unit"),
        ("aGT_FIELDSome Field", "field"),
        ("stateVALCHANGES", "changes"),
        ("due>javascript:gs.secondsAgo(5)", "minutesAgo"),
        ("active=yes", "true or false"),
        ("state=ready AND queue=input", "Join"),
        ("state=ready&queue=input", "Join"),
        ("RLQUERYtask_sla.task,>=1^Odd^ENDRLQUERY", "related-list"),
        ("123TEXTQUERY321=mail", "keyword"),
    ],
)
def test_a_form_that_the_platform_ignores_is_a_flaw_at_its_place(term, words):
    (flaw,) = flaws(f" a=1^OR{term}^b=2")
    assert flaw.offset == 7
    assert words in f"{flaw.cause} {flaw.mend}"


@pytest.mark.parametrize(
    "query",
    [
        "a=1\n^b=2",
        "https://acme.example.com/now/sow/list",
        "/task_list.do?sysparm_query=a%3D1&sysparm_fixed_query=b%3D2",
        "a=" + "x" * 100_000,
    ],
    ids=range(4),
)
def test_flaws_of_the_whole(query):
    assert [flaw.offset for flaw in flaws(query)] == [0]


@pytest.mark.parametrize(
    "query",
    [
        "",
        "queue=^state!=NULL^active=true^EQ",
        "short_description=rock and roll^version>=1.2.3^name=a^^NQb=c",
        "sys_created_onONToday@javascript:gs.beginningOfToday()@javascript:gs.endOfToday()",
        "sys_created_onRELATIVEGT@dayofweek@ago@2^process_on<=2026-11-01 12:00:00^process_on>2026-01-01",
        "assigned_toDYNAMIC90d1921e5f510100a9ad2572f2b477fe^caller_id.nameSTARTSWITH\u5c71^ORDERBYDESCnumber",
        "aSAMEASb@day^aNSAMEASb^aMORETHANb@day@before@1^nBETWEEN1@5^xISEMPTYSTRING^yANYTHING",
    ],
)
def test_what_the_filter_builder_writes_has_no_flaw(query):
    assert flaws(query) == []


VALUES = ["a", "b", "a^", "^b", "a^NQb", "^ORa", "EQ", "a b", "5%", "", "javascript:a", "NULL"]


def random_filter(dice):
    def term():
        field, value = dice.choice(["name", "topic"]), dice.choice(VALUES).replace("^", "^^")
        return field + dice.choice([f"={value}", f"!={value}", f"LIKE{value}", "ISEMPTY", f"IN{value},b"])

    pieces = []
    for _ in range(dice.randint(0, 6)):
        odd = dice.choice(["EQ", "ORDERBYname", "ORDERBYDESCtopic", "GROUPBYname", "NQ"])
        pieces.append(odd if dice.random() < 0.25 else dice.choice(["", "", "OR", "NQ"]) + term())
    return "^".join(pieces) + dice.choice(["", "", "^", "^^", "^EQ", "^NQ"])


@pytest.fixture
def select():
    with connect() as sn:
        rows = [
            {"name": n, "topic": t, "state": s} for n in VALUES for t in VALUES[:4] for s in ("in", "out")
        ]
        sn.instance.insert("ecc_queue", rows)

        def select(query):
            page = sn.client.rows("ecc_queue", query, fields=["name", "topic", "state"], limit=999)
            return {tuple(row.values()) for row in page.rows}

        yield select


def test_a_bound_keeps_the_meaning_of_random_filters(select):
    dice, narrowing = random.Random(7), 0
    everything = select("")
    for _ in range(200):
        query = random_filter(dice)
        selected = select(query)
        assert select(bounded(query, "state=in")) == {row for row in selected if row[2] == "in"}, query
        if "^" in query and not flaws(query):
            assert {bounded(pasted) for pasted in pasted_forms(query)} == {bounded(query)}, query
        narrowing += set() < selected < everything
    assert narrowing > 50  # or the filters would be too blunt to show a change


def test_a_value_stays_a_value(select):
    for value in VALUES:
        assert {row[0] for row in select(f"{equals('name', value)}^state=in")} == {value}


def test_noise_never_raises():
    dice = random.Random(7)
    pieces = [
        *"^^^=<@%. a\n\ud800",
        "NQ",
        "OR",
        "EQ",
        "ON",
        "%5E",
        "%ff",
        "SAMEAS",
        "MORETHAN",
        "RELATIVEGT",
        "/",
    ]
    for _ in range(5000):
        noise = "".join(dice.choices(pieces, k=dice.randint(0, 12)))
        assert all(0 <= flaw.offset <= len(noise) for flaw in flaws(noise))
        assert bounded(noise, "t>1").endswith("t>1")


@pytest.mark.parametrize(
    "address",
    [
        "https://acme.service-now.com/sys_email_list.do?sysparm_query=type%3Dsend-ready",
        "sys_email_list.do?sysparm_query=type=send-ready",
        "https://gw.example/sn/nav_to.do?uri=%2Fsys_email_list.do%3Fsysparm_query%3Dtype%253Dsend-ready",
        "/now/nav/ui/classic/params/target/sys_email_list.do%3Fsysparm_query%3Dtype%253Dsend-ready",
        "https://acme.service-now.com/api/now/v2/table/sys_email?sysparm_query=type=send-ready",
        "https://acme.service-now.com/sys_email.do?CSV&sysparm_query=type=send-ready",
    ],
)
def test_a_pasted_address_must_be_of_the_rule_s_table(address):
    assert flaws(address, "sys_email") == []
    [flaw] = flaws(address, "sysevent")
    assert "belongs to the table sys_email" in flaw.cause


@pytest.mark.parametrize(("written", "meant"), [("ago@-18", "ahead@18"), ("ahead@-2", "ago@2")])
def test_the_advice_for_a_negative_amount_keeps_its_time(written, meant):
    [flaw] = flaws(f"process_onRELATIVELT@hour@{written}")
    assert f"process_onRELATIVELT@hour@{meant}." in flaw.mend
