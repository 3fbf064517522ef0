"""One request for each row, 8 at a time, with a synchronous SQLite commit before and after each.

python requests_script.py json|soap PEOPLE.csv URL STATE.sqlite
"""

import csv
import json
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from xml.sax.saxutils import escape

import requests

ENVELOPE = '<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/"><e:Body>{}</e:Body></e:Envelope>'
kind, source, url, state = sys.argv[1:]
database = sqlite3.connect(state, isolation_level=None, check_same_thread=False)
database.execute("PRAGMA journal_mode = WAL")
database.execute("PRAGMA synchronous = FULL")
database.execute("CREATE TABLE IF NOT EXISTS sent (id PRIMARY KEY, outcome)")
lock, local = threading.Lock(), threading.local()


def commit(id, outcome):
    with lock:
        database.execute("REPLACE INTO sent VALUES (?, ?)", (id, outcome))


def send(row):
    if not hasattr(local, "session"):
        local.session = requests.Session()
    if kind == "json":
        body, content_type = json.dumps(row), "application/json"
    else:
        fields = "".join(f"<{name}>{escape(value)}</{name}>" for name, value in row.items())
        body, content_type = ENVELOPE.format(f"<Put_Person>{fields}</Put_Person>"), "text/xml; charset=utf-8"
    commit(row["id"], "unknown")
    reply = local.session.post(url, body.encode(), headers={"Content-Type": content_type}, timeout=300)
    commit(row["id"], "accepted" if reply.ok else "rejected")
    return reply.ok


with open(source, encoding="utf-8", newline="") as file, ThreadPoolExecutor(8) as pool:
    print(json.dumps({"loops": [{"accepted": sum(pool.map(send, csv.DictReader(file)))}]}))
