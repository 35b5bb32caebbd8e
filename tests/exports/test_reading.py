"""Exports in every usual shape give the same rows, and those that cannot be used a clear error."""

import gzip
import json
import random
import zipfile
from dataclasses import astuple
from xml.sax.saxutils import escape
from zoneinfo import ZoneInfo

import openpyxl
import pytest

from monitor.exports import file, formats, sheet, workbook
from monitor.exports.reading import read_exports
from monitor.model.events import EventRow
from monitor.util.problems import InputError
from tests.support.exports import (
    DEFAULT_LIST,
    FORMATS,
    LABELS,
    export,
    share_texts,
    table,
    write_csv,
    write_records,
    write_workbook,
)
from tests.support.simulator import NODES, event

TOKYO = ZoneInfo("Asia/Tokyo")
AT = 1_795_100_405  # 2026-11-19 15:00:05 UTC, which is the 20th in Tokyo
SECRET = 'hunter2, "quoted";\nsecond line é'
ROWS = [
    event("a.slow", state="processed", created=AT, delay=400, duration=1234.567, sys_id="1", parm1=SECRET),
    event("b.failed", state="error", queue="billing", created=AT + 9, duration=0.25, sys_id="2"),
    event("c.held", state="queued.9f", created=AT + 20, sys_id="3"),
    event("d.later", created=AT + 30, process_on=AT + 86400, sys_id="4"),
]
EXPECTED = [
    EventRow("", "a.slow", "processed", "default", NODES[0], AT, AT, AT + 400, 1234.567, AT + 1634),
    EventRow("", "b.failed", "error", "billing", NODES[0], AT + 9, AT + 9, AT + 9, 0.25, AT + 9),
    EventRow("", "c.held", "queued.9f", "default", NODES[0], AT + 20, AT + 20, None, None, AT + 20),
    EventRow("", "d.later", "ready", "default", None, AT + 86400, AT + 30, None, None, AT + 30),
]
HEADER = list(LABELS)
JAPANESE = "Sys ID,作成日時,名前,Parm1,Parm2,ステータス,キュー,要求元,処理日時,処理済み,更新日時,処理期間"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "events.csv"


def refusal(*paths, **options):
    with pytest.raises(InputError) as caught:
        read_exports(paths, **options)
    assert "hunter2" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("ending", FORMATS)
def test_each_format_as_the_platform_writes_it(path, ending):
    found = read_exports([export(path.with_suffix(f".{ending}"), ROWS[::-1], zone=TOKYO)], TOKYO)
    assert (found.rows, found.problems, found.latest) == (EXPECTED, [], AT + 1634)
    assert found.local == (ending in ("csv", "xlsx"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp932"])
@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
def test_japanese_labels_under_a_title_in_any_encoding(path, encoding, separator):
    rows = [ROWS[0] | {"state": "処理済み", "parm1": "障害"}, ROWS[1] | {"state": "エラー"}, *ROWS[2:]]
    lines = [["イベント一覧"], [], JAPANESE.split(","), *table(rows), [], [""] * 12, ["合計", "4"]]
    write_csv(path, lines, encoding, delimiter=separator, lineterminator="\r\n", quoting=0)
    assert read_exports([path]).rows == EXPECTED


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("受注.登録", "cp932"), ("受注", "utf-8"), ("café.créé", "utf-8"), ("café.créé", "cp1252")],
)
@pytest.mark.parametrize("plain_rows", [0, 900])
def test_one_name_shows_the_encoding(path, name, encoding, plain_rows):
    rows = [*(event(created=AT, sys_id=str(n)) for n in range(plain_rows)), event(name, created=AT + 1)]
    assert read_exports([write_csv(path, [HEADER, *table(rows)], encoding)]).rows[-1].name == name


@pytest.mark.parametrize("encoding", ["utf-8", "cp932", "utf-16-le"])
def test_a_file_is_longer_than_the_sample_that_shows_its_encoding(path, monkeypatch, encoding):
    write_csv(path, [JAPANESE.split(","), *table([ROWS[0] | {"parm1": "障害の報告" * 20}])], encoding)
    for size in range(300, 308, 2):
        monkeypatch.setattr(formats, "_SAMPLE", size)
        assert read_exports([path]).rows == EXPECTED[:1]


@pytest.mark.parametrize("title", ["[Events] November", "<Events>", "{draft}", "sep=,"])
def test_a_title_does_not_make_a_csv_another_format(path, title):
    write_csv(path, [[title], HEADER, *table(ROWS)], quoting=0)
    assert read_exports([path]).rows == EXPECTED


def test_an_event_is_not_taken_for_a_total(path):
    path.write_text("name,created,processed\ntotals.rebuild,2026-11-19 15:00,\n\nTotal,1,\n")
    assert [row.name for row in read_exports([path]).rows] == ["totals.rebuild"]


def test_states_that_the_encoding_lost_count_as_missing(path):
    found = read_exports([export(path, [row | {"state": "????"} for row in ROWS])])
    assert (found.missing, [row.finished for row in found.rows]) == ({"state"}, [True, True, False, False])


def test_a_file_that_was_cut_short_adjoins_no_later_one(tmp_path):
    cut, later = [event(created=AT + n) for n in range(1000)], [event(created=AT + 1010)]
    found = read_exports([export(tmp_path / "a.csv", cut), export(tmp_path / "b.csv", later)])
    assert found.spans == [(AT, AT + 999), (AT + 1010, AT + 1010)]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%m-%d-%Y %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%d.%m.%Y %H.%M.%S", "%m/%d/%y %I:%M:%S %p"),
        *("%Y/%m/%d %H:%M:%S", "%d-%b-%Y %H:%M:%S", "%B %d, %Y %I:%M:%S %p", "%Y年%m月%d日 %H時%M分%S秒"),
        *("%Y-%m-%dT%H:%M:%S.000", "%Y-%m-%dT%H:%M:%S+09:00", "%Y-%m-%d %H:%M:%S GMT+0900"),
        "%Y年%-m月%-d日(金) %-H時%-M分%-S秒",
    ],
)
def test_any_usual_spelling_of_a_time(path, spelling):
    write_csv(path, [HEADER, *table(ROWS, zone=TOKYO, spelling=spelling)], "utf-8")
    assert read_exports([path], TOKYO).rows == EXPECTED


@pytest.mark.parametrize(
    "written", ["1,234,567", "1.234.567", "1\u202f234\u202f567", "1'234'567", "12,34,567", "1.234.567,00"]
)
def test_any_grouping_of_a_duration(path, written):
    write_csv(path, [HEADER, *table([ROWS[0] | {"processing_duration": written}])], "utf-8")
    assert read_exports([path]).rows == EXPECTED[:1]


def test_an_ambiguous_date_needs_the_option_or_a_later_row_that_tells(path):
    early = event(created=AT - 15 * 86400)  # 4 November
    write_csv(path, [HEADER, *table([early], spelling="%m/%d/%Y %H:%M:%S")])
    assert "--date-order dmy or --date-order mdy" in refusal(path)
    assert read_exports([path], order="mdy").rows[0].created == early["sys_created_on"]
    write_csv(path, [HEADER, *table([early] * 300 + ROWS, spelling="%m/%d/%Y %H:%M:%S")])
    assert read_exports([path]).rows[0].created == early["sys_created_on"]


def test_the_hour_that_clocks_repeat_makes_no_delay(path):
    back, zone = 1_793_512_800, ZoneInfo("America/New_York")  # 02:00 becomes 01:00
    rows = [event(state="processed", created=at, delay=5) for at in (back - 2, back + 3598)]
    found = read_exports([export(path, rows, zone=zone)], zone)
    assert [(row.created, row.delay) for row in found.rows] == [(back - 2, 5), (back + 3598, 5)]
    assert "clocks went back" in found.problems[0]


def test_a_workbook_of_several_sheets(tmp_path):
    labels, cells = list(LABELS.values()), table(ROWS, spelling="")
    sheets = {"Notes": [["By Ann"]], "One": [["Events"], [], labels, *cells[:2]]}
    sheets["Two"] = [labels, *cells[2:], ["Export stopped due to excessive size."]]
    found = read_exports([write_workbook(tmp_path / "events.xlsx", **sheets)])
    assert (found.rows, found.with_holes) == (EXPECTED, [])
    assert "cut short" in found.problems[0]
    assert "sheet Notes" in found.problems[1]


def test_json_of_the_table_api(tmp_path):
    records = [{name: {"value": cell} for name, cell in zip(HEADER, row, strict=True)} for row in table(ROWS)]
    (tmp_path / "events.json").write_text(json.dumps({"result": records}), encoding="utf-8-sig")
    assert read_exports([tmp_path / "events.json"], TOKYO).rows == EXPECTED


@pytest.mark.parametrize(
    "field", ["<{0}>{1}</{0}>", "<{0}><display_value>x</display_value><value>{1}</value></{0}>"]
)
def test_xml_of_the_table_api(tmp_path, field):
    records = ("".join(map(field.format, HEADER, map(escape, row))) for row in table(ROWS))
    path = tmp_path / "events.xml"
    path.write_text(f"<response><result>{'</result><result>'.join(records)}</result></response>", "utf-8")
    assert read_exports([path], TOKYO).rows == EXPECTED


@pytest.mark.parametrize(
    ("labels", "spelling"),
    [
        ({"processed": "処理済み", "error": "エラー"}, "%Y-%m-%d %H:%M:%S"),
        ({"processed": "Processed"}, "%Y-%m-%d %H:%M:%S"),
        ({}, "%d/%m/%Y %H:%M:%S"),
    ],
)
@pytest.mark.parametrize("ending", ["json", "xml"])
def test_display_values_are_in_the_given_zone_whichever_row_comes_first(path, ending, labels, spelling):
    rows = [row | {"state": labels.get(row["state"], row["state"])} for row in ROWS[2:] + ROWS[:2]]
    found = read_exports(
        [write_records(path.with_suffix(f".{ending}"), table(rows, zone=TOKYO, spelling=spelling))], TOKYO
    )
    assert (found.rows, found.local, found.zoned) == (EXPECTED, True, [])


@pytest.mark.parametrize("ending", FORMATS)
def test_a_long_cell_in_an_unused_column_does_no_harm(path, ending):
    rows = [ROWS[0] | {"parm2": "x" * 300_000}, *ROWS[1:]]
    assert read_exports([export(path.with_suffix(f".{ending}"), rows)]).rows == EXPECTED


def test_a_long_text_that_all_rows_share_is_not_copied_for_each(tmp_path):
    rows = [event(created=AT + n, parm1="x" * 30_000) for n in range(40)]
    path = write_workbook(tmp_path / "events.xlsx", Page=[HEADER, *table(rows)])
    share_texts(path)
    [page] = workbook.workbook_sheets(path)
    assert max(len(str(cell)) for _, chunk in page.chunks for row in chunk for cell in row) < 100
    assert [row.name for row in read_exports([path]).rows] == ["incident.updated"] * 40


def test_a_cell_far_from_the_others_is_refused_before_room_is_made_for_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(HEADER)
    book.active["BZ1000000"] = "x"
    book.save(tmp_path / "events.xlsx")
    assert "far from the others" in refusal(tmp_path / "events.xlsx")


def test_a_packed_file_is_called_that(path):
    with zipfile.ZipFile(path.with_suffix(".zip"), "w") as packed:
        packed.write(export(path, ROWS), "events.csv")
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert all("Unpack it" in refusal(each) for each in (path, path.with_suffix(".zip")))


@pytest.mark.parametrize("columns", [LABELS, DEFAULT_LIST], ids=["with sys_id", "without"])
def test_overlapping_files_in_any_order_count_each_event_once(tmp_path, columns):
    done = [event(state="processed", created=AT + n // 2, delay=9, sys_id=f"id{n}") for n in range(40)]
    earlier = done[:20] + [event(created=row["sys_created_on"], sys_id=row["sys_id"]) for row in done[20:30]]
    paths = [export(tmp_path / "b.csv", earlier, columns), export(tmp_path / "a.xlsx", done[10:], columns)]
    whole = read_exports([export(tmp_path / "whole.csv", done, columns)]).rows
    for given in (paths, paths[::-1]):
        assert sorted(map(astuple, read_exports(given).rows)) == sorted(map(astuple, whole))


def test_what_was_waiting_in_an_earlier_file_does_not_wait_for_ever(tmp_path):
    later = [event(state="processed", created=AT + 7200, sys_id="9")]
    found = read_exports([export(tmp_path / "a.csv", ROWS[1:3]), export(tmp_path / "b.csv", later)])
    assert (found.rows[1].state, found.rows[1].updated) == ("transferred", AT + 20)
    assert "No file covers the time from 2026-11-19 15:00 UTC to 2026-11-19 17:00 UTC" in found.problems[0]


def test_times_without_seconds_are_pointed_out(path):
    rows = [event(created=AT + 7 * number) for number in range(30)]
    write_csv(path, [HEADER, *table(rows, spelling="%Y/%m/%d %H:%M")])
    assert "no seconds" in read_exports([path]).problems[0]


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"", "is empty"),
        (b"name,sys_created_on,processed\n", "no events"),
        (b"number,state,sys_created_on\nINC1,New,2026-11-19 15:00:05\n", "no column name or processed"),
        (b"agent,topic,name,queue,processed,sys_created_on\n", "ecc_queue"),
        (b"hunter2,hunter2\n", "no row has headings"),
        (b"<unload><incident><number>1</number></incident></unload>", "export of incident"),
        (b"<!DOCTYPE html><html><body>Log in</body></html>", "web page"),
        (b'{"error": {"message": "hunter2"}}', "no list of records"),
        (b"Name,Status,Erstellt,Verarbeitet\n", "English or Japanese labels"),
        (b"Name,Created,Parm1,Table\n", "it has no column processed."),
        (b'{"result": [{"name": "a"}], "error": {"message": "x"}, "status": "failure"}', "cancelled"),
        (b'{"result": [{"name": "a"}""],"error":{"message":"Transaction cancelled: too long"}}', "cancelled"),
        (b"<response><result><name>a</name></result><error>hunter2</error></response>", "cancelled"),
        (b"<response><error>hunter2</error></response>", "error reply"),
        (b"[" * 100_000, "nested too deeply"),
        (b"PK\x03\x04" + bytes(100), "not a workbook"),
        (random.Random(1).randbytes(3000), "This is not"),
        (b'name,created,processed\n"a\nb",2026-11-19 15:00,\nc,2026-13-19 15:00,\n', ".csv:4: `2026-13-19"),
        (b"name,created,processed\na,hunter2,\n", ".csv:2: The value in sys_created_on"),
        (b"name,created,processed\na,4111 1111,\n", ".csv:2: The value in sys_created_on"),
        (b"name,created,processed\na,,\nb,,2026-11-19 15:00\n", ".csv:3: Its sys_created_on is empty"),
        (b"name,created,processed\na,2026-11-19 15:00,,hunter2\n", ".csv:2: It has 4 cells for 3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_used(path, contents, words):
    path.write_bytes(contents)
    assert words in refusal(path)


@pytest.mark.parametrize("ending", FORMATS)
def test_a_download_that_broke_off(path, ending):
    path = export(path.with_suffix(f".{ending}"), ROWS)
    path.write_bytes(path.read_bytes()[:-30])
    assert "damaged" in refusal(path)


def test_limits(path, monkeypatch):
    assert "Cannot read it" in refusal(path)
    assert "not a file" in refusal(path.parent)
    with path.open("wb") as huge:
        huge.truncate(sheet.LARGEST + sheet.MEGABYTE)
    assert "2,001 MB, and the limit is 2,000 MB" in refusal(path)
    with pytest.raises(InputError, match="more rows than the limit"):
        file.read_file(export(path, ROWS), TOKYO, None, room=3)
    monkeypatch.setattr(workbook, "LARGEST_WHOLE", 100)
    assert "the limit is" in refusal(export(path.with_suffix(".xlsx"), ROWS))
