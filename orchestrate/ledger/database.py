"""A SQLite file of typed entries, with a format version."""

from __future__ import annotations

import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal
from functools import cache
from itertools import chain, count
from operator import attrgetter
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import msgspec

from orchestrate.errors import LedgerError

FORMAT_VERSION = 2
PAGE = 2000
_PATIENCE = 60  # Seconds to wait for another process.
_ROWS_IN_A_STATEMENT = 100
_SYNCS_IN_A_LOG = 64  # Then the log is used again from its start: a file that grows is slower to sync.
_ENCODER = msgspec.json.Encoder(decimal_format="number")


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    """A row: its key columns and, as JSON, all of it. A new field with a default needs no migration."""

    table: ClassVar[str]
    identity: ClassVar[tuple[str, ...]]
    indexed: ClassVar[tuple[tuple[str, ...], ...]] = ()  # Other ways to look rows up.


T = TypeVar("T")
Row = TypeVar("Row", bound=Entry)
Change = tuple[str, Sequence[Any]]  # A table, and a row that is to replace any with the same key.


class storing:  # noqa: N801
    """Turn the ways in which a disk fails into one clear error."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error and isinstance(error, sqlite3.Error | OSError | msgspec.DecodeError):
            raise _explained(error, self._path) from None


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


def _explained(error: Exception, path: Path) -> LedgerError:
    if _is_busy(error):
        held = "another process has kept the ledger locked for a minute. Let it finish, then resume."
        return LedgerError(f"{held} No request leaves unrecorded.", path, code="ledger_unwritable")
    if isinstance(error, OSError | sqlite3.OperationalError) and "no such" not in str(error):
        cause = getattr(error, "strerror", None) or error
        return LedgerError(
            f"the ledger cannot be written ({cause}). Free some disk space or mend the folder's "
            "permissions, then resume. No request leaves unrecorded.",
            path,
            code="ledger_unwritable",
        )
    return LedgerError(
        f"the ledger is damaged ({error}). Restore it from a backup. It is the only record of what was sent, "
        "so check the destination before you send again under another ORCHESTRATE_HOME.",
        path,
        code="ledger_damaged",
    )


@cache
def _columns(kind: type[Entry]) -> tuple[str, ...]:
    return kind.identity + tuple(column for index in kind.indexed for column in index)


@cache
def _values(kind: type[Entry]) -> Callable[[Entry], tuple[Any, ...]]:
    return attrgetter("table", *_columns(kind))


def change_for(entry: Entry) -> Change:
    table, *row = _values(type(entry))(entry)
    row.append(_ENCODER.encode(entry))
    return table, row


@cache
def _placeholders(columns: int, rows: int) -> str:
    return ",".join([f"({','.join('?' * columns)})"] * rows)


def table_of(kind: type[Entry]) -> Iterator[str]:
    """The statements that make an entry's table."""
    columns, key = ", ".join(_columns(kind)), ", ".join(kind.identity)
    yield f"CREATE TABLE {kind.table} ({columns}, entry, PRIMARY KEY ({key}))"
    for index in kind.indexed:
        yield f"CREATE INDEX {kind.table}_by_{index[0]} ON {kind.table} ({', '.join(index)})"


@cache
def _decoder(kind: type[Entry]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, float_hook=Decimal)


@cache
def _matching(columns: tuple[str, ...]) -> str:
    return " AND ".join(f"{column} = ?" for column in columns) or "1"


def below(address: str) -> tuple[str, str]:
    """The bounds of every address inside this one: "0" is the character after "/"."""
    return f"{address}/", f"{address}0"


class Database:
    """Safe to share between threads. Changes wait in one open transaction until `commit`."""

    def __init__(
        self, path: Path, schema: Sequence[str] = (), upgrade: Callable[[Database, int], None] | None = None
    ) -> None:
        """Without a schema the file must exist. `upgrade` is given its format if that is older, or 0."""
        if not schema and not (path.is_file() and path.stat().st_size):
            raise LedgerError("this run's ledger is missing or empty.", path, code="ledger_damaged")
        self.path = path
        self.lock = threading.RLock()
        self._failure: LedgerError | None = None
        self._waiting: deque[Change] = deque()
        self._syncs = count(1)
        with storing(path):
            path.touch(0o600)  # SQLite gives its side files the same mode.
            self._connection = sqlite3.connect(
                path, timeout=_PATIENCE, check_same_thread=False, cached_statements=512
            )
            self._connection.isolation_level = "IMMEDIATE"
        try:
            self._prepare(schema, upgrade)
        except BaseException:
            self._connection.close()
            raise

    def _prepare(self, schema: Sequence[str], upgrade: Callable[[Database, int], None] | None) -> None:
        self.sql("PRAGMA synchronous = NORMAL")
        self.sql("PRAGMA secure_delete = ON")  # Most builds would keep a replaced row, and its secrets.
        self.sql("PRAGMA fullfsync = ON")  # On macOS a plain sync stops at the drive's cache.
        self.sql("PRAGMA wal_autocheckpoint = 16000")  # Pages. Each checkpoint waits for the disk twice.
        if (version := self._version()) == 0:
            self._use_a_log()
        if version == 0 or (upgrade and version < FORMAT_VERSION):
            self.sql("BEGIN IMMEDIATE")
            if (version := self._version()) < FORMAT_VERSION:  # Another process may have got there first.
                for statement in () if version else schema:
                    self.sql(statement)
                if upgrade:
                    upgrade(self, version)
                self.sql(f"PRAGMA user_version = {FORMAT_VERSION}")
            self.commit()
        if version > FORMAT_VERSION:
            raise LedgerError(
                f"this ledger has format {version}, from a newer Orchestrate; this one reads format "
                f"{FORMAT_VERSION}. Upgrade Orchestrate.",
                self.path,
                code="ledger_newer",
            )

    def _use_a_log(self) -> None:
        """SQLite does not wait its turn for this, so processes that start together must."""
        for _ in range(_PATIENCE * 50):
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.Error as error:
                if not _is_busy(error):
                    break
            time.sleep(0.02)
        self.sql("PRAGMA journal_mode = WAL")

    def _version(self) -> int:
        return int(self.sql("PRAGMA user_version")[0][0])

    def sql(self, statement: str, values: Iterable[Any] = (), each: bool = False) -> list[Any]:
        """Run a statement, or with `each`, run it for each row of `values`."""
        with self.lock:
            if self._waiting:
                self.make_changes()
            return self._run(statement, values, each)

    def _run(self, statement: str, values: Any = (), each: bool = False) -> list[Any]:
        try:
            return (self._connection.executemany if each else self._connection.execute)(
                statement, values
            ).fetchall()
        except sqlite3.Error as error:
            self._failure = _explained(error, self.path)
            raise self._failure from None

    def insert(self, into: str, rows: Sequence[Sequence[Any]]) -> None:
        """Add rows, many to a statement. `into` is all that precedes VALUES."""
        with self.lock:
            for start in range(0, len(rows), _ROWS_IN_A_STATEMENT):
                some = rows[start : start + _ROWS_IN_A_STATEMENT]
                self._run(
                    f"{into} VALUES {_placeholders(len(some[0]), len(some))}", [*chain.from_iterable(some)]
                )

    def put(self, entry: Entry) -> None:
        with self.lock:
            self.put_later([change_for(entry)])
            self.make_changes()

    def put_later(self, changes: list[Change]) -> int:
        """Make these changes together, before the next statement. It takes no lock. Gives how many wait."""
        self._waiting.extend(changes)
        return len(self._waiting)

    def make_changes(self) -> None:
        """Make the changes that wait."""
        with self.lock:
            tables: dict[str, list[Sequence[Any]]] = {}
            for table, row in self._waiting.copy():
                tables.setdefault(table, []).append(row)
            try:
                for table, rows in tables.items():
                    self.insert(f"REPLACE INTO {table}", rows)
            except LedgerError:
                self._waiting.clear()  # So that what is committed can still be read.
                raise
            for _ in range(sum(map(len, tables.values()))):  # Only now, as Ctrl-C may come between.
                self._waiting.popleft()

    def select(self, kind: type[Row], where: str, values: Sequence[object]) -> list[Row]:
        rows = self.sql(f"SELECT entry FROM {kind.table} WHERE {where}", values)
        if not rows:
            return []
        with storing(self.path):
            decode = _decoder(kind).decode
            return [decode(entry) for (entry,) in rows]

    def find(self, kind: type[Row], **equal: object) -> list[Row]:
        """The entries with these values, in key order."""
        where = f"{_matching(tuple(equal))} ORDER BY {', '.join(kind.identity)}"
        return self.select(kind, where, list(equal.values()))

    def get(self, kind: type[Row], *key: object) -> Row | None:
        return next(iter(self.select(kind, _matching(kind.identity), key)), None)

    def under(self, kind: type[Row], address: str) -> list[Row]:
        column = kind.identity[0]
        return self.select(kind, f"{column} > ? AND {column} < ?", below(address))

    def delete(self, kind: type[Entry], **equal: object) -> None:
        self.sql(f"DELETE FROM {kind.table} WHERE {_matching(tuple(equal))}", list(equal.values()))

    def commit(self) -> None:
        """Commit all but what still waits, safely against the death of this process but not a power cut."""
        with self.lock:
            if self._connection.in_transaction:
                self._run("COMMIT")

    @contextmanager
    def durably(self) -> Iterator[None]:
        """What is changed inside is committed whole or not at all, and survives a power cut."""
        with self.lock:
            if self._failure is not None:  # SQLite may have rolled back entries that this would build on.
                raise self._failure
            self.commit()
            if next(self._syncs) % _SYNCS_IN_A_LOG == 0:
                self._run("PRAGMA wal_checkpoint")
            self._run("PRAGMA synchronous = FULL")
            try:
                self._run("BEGIN IMMEDIATE")
                yield
                self.commit()
            finally:
                if self._connection.in_transaction:
                    self._run("ROLLBACK")
                self._run("PRAGMA synchronous = NORMAL")

    def close(self) -> None:
        with self.lock:
            self._connection.close()


class BackgroundReader:
    """A second connection on a thread of its own. SQLite frees the interpreter, so the caller goes on."""

    def __init__(self, path: Path) -> None:
        self._path, self._thread = path, ThreadPoolExecutor(1)
        self._database: Database | None = None

    def begin(self, read: Callable[[Database], T]) -> Callable[[], T]:
        """Start a read of what is committed, and give the function that waits for its result."""

        def run() -> T:
            self._database = self._database or Database(self._path)
            return read(self._database)

        return self._thread.submit(run).result

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        if self._database:
            self._database.close()
