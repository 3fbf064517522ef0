"""Make old.db, with 1,000 invented payments of which some are negative, and an empty new.db."""

import sqlite3

payments = [(number, -5 if number % 97 == 0 else 100 * number) for number in range(1, 1001)]
for name, rows in (("old.db", payments), ("new.db", [])):
    with sqlite3.connect(name) as db:
        db.execute("CREATE TABLE payments (id INTEGER, cents INTEGER)")
        db.executemany("INSERT INTO payments VALUES (?, ?)", rows)
