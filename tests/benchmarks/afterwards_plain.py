"""afterwards_plain.py CASE FOLDER: the script that one would write for each case of afterwards.py."""

import csv
import json
import sqlite3
import sys
import zlib
from base64 import b64encode
from collections import Counter, defaultdict
from decimal import Decimal
from html import escape
from pathlib import Path

LOGGED = """SELECT 'Load' AS loop, record, key, 'people.csv' AS source, line, batch, outcome,
NULL AS import_id,
'' AS message, time, 'status' AS known_by, url, hash, NULL AS server_id, NULL AS warning FROM sent"""


def people():
    with open(folder / "people.csv", encoding="utf-8", newline="") as file:
        yield from csv.DictReader(file)


def held_json():
    return json.loads((folder / "held.json").read_bytes(), parse_float=Decimal)


def held_xml(tag):
    from lxml import etree

    for _, element in etree.iterparse(folder / "held.xml", tag=tag):
        yield element
        element.clear()
        while element.getprevious() is not None:
            del element.getparent()[0]


def records(as_json):
    rows = sqlite3.connect(folder / "log.sqlite").execute(LOGGED)
    names = [column[0] for column in rows.description]
    if as_json:
        print(json.dumps([dict(zip(names, row, strict=True)) for row in rows]))
    else:
        csv.writer(sys.stdout).writerows([names, *rows])


def records_table():
    rows = sqlite3.connect(folder / "log.sqlite").execute(LOGGED)
    cells = [[column[0] for column in rows.description], *([str(cell or "") for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    print("\n".join("  ".join(map(str.ljust, row, widths)) for row in cells))


def report():
    """A page with the count of each outcome, a line for each batch, and every record for a search box."""
    log = sqlite3.connect(folder / "log.sqlite")
    page = []
    for by in ("outcome", "batch, outcome"):
        rows = log.execute(f"SELECT {by}, count(*) FROM sent GROUP BY {by}")
        lines = ("".join(f"<td>{escape(str(cell))}" for cell in row) for row in rows)
        page.append(f"<table><tr>{'<tr>'.join(lines)}</table>")
    every = log.execute("SELECT record, key, line, batch, outcome FROM sent").fetchall()
    print(
        *page, f"<script>records = '{b64encode(zlib.compress(json.dumps(every).encode())).decode()}'</script>"
    )


def leaves(value, path=""):
    for name, member in value.items():
        yield from leaves(member, f"{path}{name}.") if isinstance(member, dict) else [(path + name, member)]


def profile(records):
    """Each field's count, distinct values and commonest value."""
    fields = defaultdict(Counter)
    for record in records:
        for name, value in record:
            fields[name][value] += 1
    for name, values in fields.items():
        print(name, values.total(), len(values), values.most_common(1))


def reconcile(sent, held):
    counts = Counter()
    for key, values in held:
        ours = sent.pop(key, None)
        counts["extra" if ours is None else "matched" if ours == values else "different"] += 1
    print(counts, "missing", len(sent))
    assert set(counts) == {"matched"}


def reconcile_json():
    sent = {row["id"]: (row["name"], Decimal(row["pay"])) for row in people()}
    reconcile(sent, ((each["id"], (each["who"]["name"], each["pay"])) for each in held_json()))


def reconcile_xml():
    def values(person):
        return person.findtext("who/name"), person.find("who").get("unit"), Decimal(person.findtext("pay"))

    sent = {row["id"]: (row["name"], row["unit"], Decimal(row["pay"])) for row in people()}
    reconcile(sent, ((person.findtext("id"), values(person)) for person in held_xml("person")))


def reconcile_orders():
    def lines(order):
        found = order.iterfind("line")
        return Counter((e.findtext("id"), e.findtext("name"), Decimal(e.findtext("pay"))) for e in found)

    sent = defaultdict(Counter)
    for row in people():
        sent[row["order"]][row["id"], row["name"], Decimal(row["pay"])] += 1
    reconcile(sent, ((order.findtext("no"), lines(order)) for order in held_xml("order")))


SCRIPTS = {
    "records": lambda: records(as_json=False),
    "records-json": lambda: records(as_json=True),
    "records-table": records_table,
    "report": report,
    "inspect-csv": lambda: profile(row.items() for row in people()),
    "inspect-json": lambda: profile(map(leaves, held_json())),
    "inspect-xml": lambda: profile(
        [pair for e in person.iter() for pair in ((e.tag, e.text), *e.items())]
        for person in held_xml("person")
    ),
    "reconcile-json": reconcile_json,
    "reconcile-xml": reconcile_xml,
    "reconcile-orders": reconcile_orders,
}

if __name__ == "__main__":
    folder = Path(sys.argv[2])
    SCRIPTS[sys.argv[1]]()
