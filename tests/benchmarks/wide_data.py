"""Orders in many layouts. Each function gives a file's text, piece by piece, for a number of records."""

import json
from random import Random

NAMES = ("Åsa", "Zoë", "apple", "Öberg", "O'Neil", "Ash &amp; Oak", "李", "Müller", "zebra", "Äpfel")
SCHEMA = """<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="Batch"><complexType><sequence>
<element name="order" maxOccurs="unbounded"><complexType><sequence>
<element name="id" type="integer"/><element name="state" type="token"/><element name="buyer" type="string"/>
<element name="amount" type="decimal"/><element name="note" type="string"/>
</sequence></complexType></element></sequence></complexType></element></schema>"""
LAYOUT = """detail:
  - {name: id, width: 8, align: right, fill: "0"}
  - {name: state, width: 6}
  - {name: buyer, width: 24}
  - {name: amount, width: 10, decimals: 2}
trailer: [{value: T}, {width: 8, count: details}, {width: 16, sum: amount}]
"""


def orders(count, note=120):
    rng = Random(7)
    for number in range(count):
        yield {
            "id": str(number),
            "state": rng.choice(("open", "open", "paid")),
            "buyer": f"{rng.choice(NAMES)} {rng.randrange(1000)}",
            "amount": f"{rng.randrange(10**6) / 100:.2f}",
            "note": "n" * rng.randrange(note // 2, note + 1),
        }


def _element(order, gap="\n  ", inside=""):
    fields = "".join(f"{gap}<{name}>{value}</{name}>" for name, value in order.items())
    return f"<order>{inside}{fields}{gap}</order>{gap[:1]}"


def _document(records, root="<orders>"):
    yield root
    yield from records
    yield "</orders>"


def xml(count):
    return _document(map(_element, orders(count)))


def default_namespace(count):
    return _document(map(_element, orders(count)), '<orders xmlns="urn:shop">')


def attributes(count):
    pairs = (" ".join(f'{name}="{value}"' for name, value in order.items()) for order in orders(count))
    return _document(f"<order {pair}/>\n" for pair in pairs)


def wrapped(count):
    yield "<orders><region><day>"
    for at, order in enumerate(orders(count)):
        yield f"</day><day date='{at}'>" * (at % 50 == 49) + _element(order)
    yield "</day></region></orders>"


def under_days(count):
    yield "<orders>"
    for at, order in enumerate(orders(count)):
        opening = f"<day no='{at}'><shop><name>Shop {at % 977}</name></shop>" * (at % 50 == 0)
        yield opening + _element(order) + "</day>" * (at % 50 == 49 or at == count - 1)
    yield "</orders>"


def commented(count):
    marked = (order | {"buyer": f"<![CDATA[{order['buyer']}]]>"} for order in orders(count))
    return _document(_element(order, inside=f"<!-- checked {order['id']} -->") for order in marked)


def one_line(count):
    return _document(_element(order, gap="") for order in orders(count))


def tiny(count):
    return _document(_element({**order, "note": ""}, gap="") for order in orders(count))


def huge(count):
    lines = "<line><sku>A-1</sku><qty>2</qty></line>" * 26_000
    return _document(_element(order, inside=f"<lines>{lines}</lines>") for order in orders(count))


def nested_json(count):
    yield '{"data": {"orders": ['
    for at, order in enumerate(orders(count)):
        nested = order | {"buyer": {"name": order["buyer"], "tags": ["a", "b"]}, "lines": [{"qty": 2}] * 3}
        yield ",\n" * bool(at) + json.dumps(nested, indent=1)
    yield "]}}"


def json_lines(count):
    return (json.dumps(order) + "\n" for order in orders(count))


def _table(rows):
    for at, row in enumerate(rows):
        yield (",".join(row) + "\n") * (at == 0) + ",".join(row.values()) + "\n"


def csv(count):
    return _table(orders(count, note=20))


def in_accounts(count):
    """Four orders to an account, far apart."""
    accounts = -(-count // 4)
    return _table(
        order | {"account": f"A-{at * 7919 % accounts}"} for at, order in enumerate(orders(count, 20))
    )


def wide_csv(count):
    more = {f"c{column}": str(column) for column in range(300)}
    return _table(more | order for order in orders(count))


def quoted_csv(count):
    return _table({f'"{name}"': f'"{cell}"' for name, cell in row.items()} for row in orders(count, note=20))


def multiline_csv(count):
    return _table(order | {"note": f'"{order["note"]}\nand more"'} for order in orders(count))


def payments(count):
    """One for each order, in another order."""
    return _payments(Random(8).sample(range(count), count))


def instalments(count):
    """One to three for each order."""
    numbers = [number for number in range(count) for _ in range(1 + number % 3)]
    return _payments(Random(8).sample(numbers, len(numbers)))


def stray_payments(count):
    """A tenth of the orders have none, and as many are for no order."""
    return _payments(Random(8).sample(range(count + count // 9), count))


def _payments(numbers):
    return _table({"id": str(number), "bank": f"B{(number + at) % 97}"} for at, number in enumerate(numbers))
