"""Rows of the simulator, and files of them in the shapes that the platform exports."""

import csv
import json
import re
import zipfile
from contextlib import closing
from datetime import UTC, datetime
from xml.sax.saxutils import escape

import openpyxl
from typer.testing import CliRunner

from monitor.cli.app import app
from monitor.simulator import Instance, Platform
from tests.support.simulator import NOW

LABELS = {
    "sys_id": "Sys ID",
    "sys_created_on": "Created",
    "name": "Name",
    "parm1": "Parm1",
    "parm2": "Parm2",
    "state": "State",
    "queue": "Queue",
    "claimed_by": "Claimed by",
    "process_on": "Process on",
    "processed": "Processed",
    "sys_updated_on": "Updated",
    "processing_duration": "Processing duration",
}
DEFAULT_LIST = ("sys_created_on", "name", "parm1", "parm2", "processed", "processing_duration", "queue")
TIMES = ("sys_created_on", "process_on", "processed", "sys_updated_on")
FORMATS = ("csv", "xlsx", "xml", "json")


def simulate(incident=None, *, lasting=None, until=3600, start=NOW, **options):
    """The rows `until` seconds after an incident began, which was after 20 calm minutes."""
    with closing(Instance(lambda: start - 1200)) as instance:
        platform = Platform(instance, **{"seed": 1, "rate": 0.2} | options)
        if incident:
            platform.start(incident, at=start, lasting=lasting)
        platform.advance(start + until)
        return instance.rows("sysevent")


def late_delays(rows, queue=None):
    """A plain count: the delays of over five minutes in one queue."""
    delays = (
        row["processed"] - max(row["process_on"], row["sys_created_on"])
        for row in rows
        if row["processed"] and (row["queue"] or None) == queue
    )
    return [delay for delay in delays if delay > 300]


def table(rows, columns=LABELS, zone=UTC, spelling="%Y-%m-%d %H:%M:%S"):
    """The rows' cells as text. Without a `spelling`, times are datetimes and numbers are numbers."""

    def cell(column, value):
        if value is None:
            return ""
        if column in TIMES:
            local = datetime.fromtimestamp(int(value), zone).replace(tzinfo=None)
            return local.strftime(spelling) if spelling else local
        return str(value) if spelling else value

    return [[cell(column, row.get(column)) for column in columns] for row in rows]


def write_csv(path, lines, encoding="cp1252", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **{"quoting": csv.QUOTE_ALL, "lineterminator": "\n"} | dialect).writerows(lines)
    return path


def write_workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, lines in sheets.items():
        sheet = book.create_sheet(name)
        for line in lines:
            sheet.append(line)
    book.save(path)
    return path


def share_texts(path):
    """Stores each text of a workbook once, as Excel does."""
    with zipfile.ZipFile(path) as packed:
        parts = {name: packed.read(name).decode() for name in packed.namelist()}
    texts = {}
    parts["xl/worksheets/sheet1.xml"] = re.sub(
        r't="inlineStr"><is>(.*?)</is>',
        lambda found: f't="s"><v>{texts.setdefault(found[1], len(texts))}</v>',
        parts["xl/worksheets/sheet1.xml"],
    )
    assert texts
    parts["xl/sharedStrings.xml"] = f"<sst>{''.join(f'<si>{text}</si>' for text in texts)}</sst>"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, text in parts.items():
            packed.writestr(name, text)


def export(path, rows, columns=LABELS, zone=UTC):
    """In the format that the path ends in. XML and JSON are in UTC, whatever the user's zone."""
    if path.suffix == ".csv":
        return write_csv(path, [columns, *table(rows, columns, zone)])
    if path.suffix == ".xlsx":
        return write_workbook(
            path, Page=[[LABELS[name] for name in columns], *table(rows, columns, zone, "")]
        )
    return write_records(path, table(rows, columns), columns)


def write_records(path, lines, columns=LABELS):
    records = [dict(zip(columns, line, strict=True)) for line in lines]
    if path.suffix == ".json":
        path.write_text(json.dumps({"records": records}))
        return path
    fields = ("".join(f"<{name}>{escape(text)}</{name}>" for name, text in each.items()) for each in records)
    body = "".join(f'<sysevent action="INSERT_OR_UPDATE">{each}</sysevent>\n' for each in fields)
    path.write_text(f'<?xml version="1.0" encoding="UTF-8"?>\n<unload>\n{body}</unload>\n', encoding="utf-8")
    return path


def run_analyze(*arguments):
    return CliRunner().invoke(app, ["analyze", *map(str, arguments)], catch_exceptions=False)


def analyzed(*arguments):
    result = run_analyze(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)
