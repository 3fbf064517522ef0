import sqlite3

from orchestrate import Batch, BatchLoop, Flow, Python, RecordResult

old, new = sqlite3.connect("old.db"), sqlite3.connect("new.db")
STORED, REFUSED = RecordResult("accepted"), RecordResult("rejected", "the amount is negative")
FIND = "SELECT id FROM payments WHERE id BETWEEN ? AND ?"  # A batch's ids are in order.


def save(batch: Batch) -> list[RecordResult]:
    with new:
        new.executemany("INSERT INTO payments SELECT :id, :cents WHERE :cents > 0", batch.to_dicts())
    return [STORED if row.cents > 0 else REFUSED for row in batch.items]


step = Python("Save", function=save, lookup_after=0, lookup=lambda k: new.execute(FIND, (k[0], k[-1])))
rows = old.execute("SELECT * FROM payments ORDER BY id")
load = BatchLoop("Load", items=rows, key="item.id", size=100, on_failure="continue", steps=[step])
print(Flow("payments", steps=[load]).run(name="payments"))
