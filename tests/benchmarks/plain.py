"""plain.py CASE INPUT OUT: the streaming script that one would write for each wide case."""

import csv
import json
import sys
from collections import defaultdict
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path


def escape(text):
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def sale(number, buyer, amount):
    return (
        f"<sale><no>{escape(number)}</no><to>{escape(buyer)}</to><sum>{escape(amount)}</sum></sale>".encode()
    )


def in_sizes(records, size=1000):
    return iter(lambda: list(islice(records, size)), [])


def write(batches):
    for number, batch in enumerate(batches, 1):
        (out / f"batch-{number:05}.xml").write_bytes(b"<Batch>" + b"".join(batch) + b"</Batch>")


def elements(tag="order"):
    from lxml import etree

    for _, element in etree.iterparse(source, tag=tag):
        yield element
        element.clear()
        while element.getprevious() is not None:
            del element.getparent()[0]


def copies():
    from lxml.etree import tostring

    return (tostring(order, encoding="utf-8", with_tail=False) for order in elements())


def rows(path=None):
    with open(path or source, encoding="utf-8", newline="") as file:
        yield from csv.DictReader(file)


def map_xml(namespace=""):
    state, *fields = (namespace + name for name in ("state", "id", "buyer", "amount"))
    wanted = (order for order in elements(f"{namespace}order") if order.findtext(state) == "open")
    write(in_sizes(sale(*map(order.findtext, fields)) for order in wanted))


def map_mappings(orders, buyer=lambda order: order.get("buyer")):
    write(in_sizes(sale(o.get("id"), buyer(o), o.get("amount")) for o in orders if o.get("state") == "open"))


def map_json():
    import ijson

    with open(source, "rb") as file:
        map_mappings(ijson.items(file, "data.orders.item"), lambda order: order["buyer"]["name"])


def open_sales(path):
    with open(path, encoding="utf-8", newline="") as file:
        table = csv.reader(file)
        state, number, buyer, amount = map(next(table).index, ("state", "id", "buyer", "amount"))
        for row in table:
            if row[state] == "open":
                yield sale(row[number], row[buyer], row[amount])


def map_csv():
    write(in_sizes(open_sales(source)))


def without_repeats():
    seen = set()
    with open(source, encoding="utf-8", newline="") as file:
        table = csv.reader(file)
        state, number, buyer, amount = map(next(table).index, ("state", "id", "buyer", "amount"))

        def sales():
            for row in table:
                if row[state] == "open" and row[number] not in seen:
                    seen.add(row[number])
                    yield sale(row[number], row[buyer], row[amount])

        write(in_sizes(sales()))


def map_json_lines():
    with open(source, "rb") as file:
        map_mappings(map(json.loads, file))


def map_with_shops():
    def sales():
        for day in elements("day"):
            shop = day.findtext("shop/name")
            for order in day.iterchildren("order"):
                if order.findtext("state") == "open":
                    yield sale(order.findtext("id"), shop, order.findtext("amount"))

    write(in_sizes(sales()))


def sort_in_swedish():
    import icu

    key = icu.Collator.createInstance(icu.Locale("sv_SE")).getSortKey
    batches = (sorted(batch, key=lambda row: key(row["buyer"])) for batch in in_sizes(rows()))
    write([sale(row["id"], row["buyer"], row["amount"]) for row in batch] for batch in batches)


def total_groups():
    groups = defaultdict(list)
    for row in rows():
        groups[row["id"]].append(row)
    with open(out / "totals.csv", "w", encoding="utf-8", newline="") as file:
        totals = csv.writer(file, lineterminator="\n")
        for key in sorted(groups):
            totals.writerow([key, len(groups[key]), sum(Decimal(row["amount"]) for row in groups[key])])


def by_account():
    accounts, seen = defaultdict(list), set()
    for row in rows():
        assert row["id"] not in seen
        seen.add(row["id"])
        accounts[row["account"]].append(sale(row["id"], row["buyer"], row["amount"]))
    for number, account in enumerate(sorted(accounts), 1):
        header = f'<sales to="{escape(account)}">'.encode()
        (out / f"batch-{number:05}.xml").write_bytes(header + b"".join(accounts[account]) + b"</sales>")


def account_bodies():
    accounts = defaultdict(list)
    for row in rows():
        accounts[row["account"]].append(sale(row["id"], row["buyer"], row["amount"]))
    with open(out / "result.txt", "wb") as file:
        for account in sorted(accounts):
            file.write(f'<sales to="{escape(account)}">'.encode() + b"".join(accounts[account]) + b"</sales>")


def capped(records):
    room = 200_000 - len("<Batch></Batch>")
    batch, size = [], 0
    for record in records:
        if size + len(record) > room:
            yield batch
            batch, size = [], 0
        batch.append(record)
        size += len(record)
    yield batch


def broken():
    from lxml.etree import tostring

    batch = []
    for order in elements():
        if batch and order.findtext("buyer").endswith(" 7"):
            yield batch
            batch = []
        batch.append(tostring(order, encoding="utf-8", with_tail=False))
    yield batch


def validated():
    from lxml import etree

    schema = etree.XMLSchema(file=str(Path(source).with_name("orders.xsd")))
    for batch in in_sizes(copies()):
        schema.assertValid(etree.fromstring(b"<Batch>" + b"".join(batch) + b"</Batch>"))
        yield batch


def join():
    banks = {row["id"]: row for row in rows(Path(source).with_name("payments.csv"))}
    write(in_sizes(sale(row["id"], banks[row["id"]]["bank"], row["amount"]) for row in rows()))


def join_all():
    banks = defaultdict(list)
    for row in rows(Path(source).with_name("payments.csv")):
        banks[row["id"]].append(row["bank"])

    def paid(number):
        each = "".join([f"<by>{escape(bank)}</by>" for bank in banks[number]])
        return f"<sale><no>{escape(number)}</no>{each}</sale>".encode()

    write(in_sizes(paid(row["id"]) for row in rows()))


def join_with_residuals():
    payments = {row["id"]: row for row in rows(Path(source).with_name("payments.csv"))}
    unpaid, used = [], set()

    def sales():
        for row in rows():
            if payment := payments.get(row["id"]):
                used.add(row["id"])
                yield sale(row["id"], payment["bank"], row["amount"])
            else:
                unpaid.append(row)

    write(in_sizes(sales()))
    (out / "unpaid.txt").write_text("".join(f"{row['id']} " for row in unpaid))
    result(compact([number for number in payments if number not in used]))


def result(text):
    (out / "result.txt").write_text(str(text), "utf-8")


def amounts():
    return (Decimal(row["amount"]) for row in rows())


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def table():
    with open(out / "result.txt", "w", encoding="utf-8", newline="") as file:
        lines = csv.writer(file, lineterminator="\n")
        lines.writerow(["no", "sum"])
        lines.writerows((row["id"], row["amount"]) for row in rows())


def fixed_width():
    count, total = 0, 0
    with open(out / "result.txt", "w", encoding="utf-8", newline="") as file:
        for row in rows():
            cents = int(Decimal(row["amount"]) * 100)
            file.write(f"{row['id']:0>8}{row['state']:<6}{row['buyer']:<24}{cents:010}\n")
            count, total = count + 1, total + cents
        file.write(f"T{count:08}{total:016}\n")


def several():
    count, tax, most, rate, large = 0, Decimal(0), None, Decimal("0.25"), []
    for row in rows():
        amount = Decimal(row["amount"])
        due = amount * rate
        if row["state"] == "open":
            count, tax = count + 1, tax + due
        if most is None or amount > most:
            most = amount
        if amount > 5000:
            large.append(f"{row['id']}: {due}\n")
    (out / "large.txt").write_text("".join(large), encoding="utf-8", newline="")
    result(f"[{count},{tax},{most}]")


def open_total():
    count, total = 0, Decimal(0)
    for row in rows():
        if row["state"] == "open":
            count, total = count + 1, total + Decimal(row["amount"])
    result(f"[{count},{total}]")


def total_tax():
    rate = Decimal("0.25")
    result(sum(amount * rate for amount in amounts()))


def archive():
    from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

    with ZipFile(out / "result.txt", "w") as file:
        for row in rows():
            file.writestr(ZipInfo(row["id"]), row["note"], ZIP_DEFLATED)


SCRIPTS = {
    **dict.fromkeys(("names", "wrappers", "comments", "one-line", "utf-16"), map_xml),
    "default-namespace": lambda: map_xml("{urn:shop}"),
    "attributes": lambda: map_mappings(elements()),
    "tiny-records": lambda: write(in_sizes(copies())),
    "huge-records": lambda: write(in_sizes(copies(), 10)),
    "nested-json": map_json,
    "ancestors": map_with_shops,
    "json-lines": map_json_lines,
    "quoted-csv": map_csv,
    "small-files": lambda: write(in_sizes(chain(*map(open_sales, sorted(Path(source).iterdir()))))),
    "python-filter": map_csv,
    "python-stateful": without_repeats,
    "python-lambdas": open_total,
    "python-step": total_tax,
    "python-groups": total_groups,
    "python-bodies": account_bodies,
    "wide-csv": map_csv,
    "multiline-csv": map_csv,
    "locale-sort": sort_in_swedish,
    "groups": total_groups,
    "plan": by_account,
    "plan-of-writes": by_account,
    "byte-cap": lambda: write(capped(copies())),
    "breaks": lambda: write(broken()),
    "schema": lambda: write(validated()),
    "join": join,
    "join-all": join_all,
    "join-residuals": join_with_residuals,
    "size-1": lambda: write(in_sizes(copies(), 1)),
    "count": lambda: result(sum(1 for _ in rows())),
    "sum": lambda: result(sum(amounts())),
    "min": lambda: result(min(amounts())),
    "max": lambda: result(max(amounts())),
    "reduce": lambda: result(sum(amounts())),
    "list": lambda: result(compact([row["id"] for row in rows()])),
    "json": lambda: result(compact([row["id"] for row in rows()])),
    "map": lambda: result(compact({row["id"]: row["amount"] for row in rows()})),
    "text": lambda: result("".join(f"{row['id']}\n" for row in rows())),
    "xml": lambda: result((b"<Batch>" + b"".join(copies()) + b"</Batch>").decode()),
    "csv": table,
    "fixed": fixed_width,
    "zip": archive,
    "several": several,
}

if __name__ == "__main__":
    source, out = sys.argv[2], Path(sys.argv[3])
    SCRIPTS[sys.argv[1]]()
