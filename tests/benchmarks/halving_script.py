"""Batches of 1,000, halved while they are refused, with a synchronous SQLite commit around each request.

python halving_script.py PEOPLE.csv URL STATE.sqlite
"""

import csv
import json
import sqlite3
import sys
from collections import Counter
from itertools import islice

import requests

source, url, state = sys.argv[1:]
database, session, counts = sqlite3.connect(state), requests.Session(), Counter()
database.execute("PRAGMA journal_mode = WAL")
database.execute("PRAGMA synchronous = FULL")
database.execute("CREATE TABLE sent (id PRIMARY KEY, outcome)")


def commit(rows, outcome):
    with database:
        database.executemany("REPLACE INTO sent VALUES (?, ?)", [(row["id"], outcome) for row in rows])


def send(rows):
    commit(rows, "unknown")
    outcome = "accepted" if session.post(url, json=rows, timeout=300).ok else "rejected"
    commit(rows, outcome)
    if outcome == "rejected" and rows[1:]:
        send(rows[: len(rows) // 2])
        send(rows[len(rows) // 2 :])
    else:
        counts[outcome] += len(rows)


with open(source, encoding="utf-8", newline="") as file:
    reader = csv.DictReader(file)
    while batch := list(islice(reader, 1000)):
        send(batch)
print(json.dumps({"loops": [counts]}))
