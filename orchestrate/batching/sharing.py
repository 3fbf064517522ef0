"""Handing a loop's work on each record to worker processes, where they are sure to do it the same way."""

from __future__ import annotations

import decimal
import io
import locale
import os
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

from orchestrate.batching.fold import WATCHER
from orchestrate.batching.preparing import Prepared, Preparer
from orchestrate.batching.sift import Sifted, Sifter
from orchestrate.data import FORMATS, Chunk, OnlyInTurn, Source
from orchestrate.data.workers import WORTHWHILE_BYTES, PickledCall
from orchestrate.expressions import Conventions, Scope, Usage, usage_of
from orchestrate.expressions.callables import PythonFunction
from orchestrate.expressions.evaluation import Term
from orchestrate.expressions.functions import Function, define, table
from orchestrate.expressions.purity import is_pure
from orchestrate.expressions.search import Search
from orchestrate.expressions.stateless import Footprint
from orchestrate.expressions.usage import Names

WORTHWHILE_FOR_FUNCTIONS = 2 << 20  # A user who marks a function expects it to be slow.
_MOST_COPIED = 20_000  # Entries of the tables that an unmarked function reads. Each worker holds them again.


class NotedClock:
    """A clock whose reading can be passed on. Reading it just for that would mark the run as using it."""

    def __init__(self, now: Callable[[], datetime]) -> None:
        self.now, self.reading = now, list[datetime]()

    def __call__(self) -> datetime:
        self.reading = [self.now()]
        return self.reading[0]


class SharedWork:
    """A sifter as `Workers` take it. The main process does the first records, which settle the fold.

    Where a function needs order, the workers only prepare each chunk, and the main process sifts it.
    """

    def __init__(self, sifter: Sifter, source: Source, is_lazy: bool) -> None:
        self._whole, self._source, self._is_lazy = sifter, source, is_lazy
        self.has_begun = False
        self._packed: tuple[object, bytes | None] = None, None

    @cached_property
    def _sifter(self) -> Sifter | Preparer:
        """The workers' part."""
        whole = self._whole
        return whole if _needs_no_order(whole, self._is_lazy) else whole.preparer() or whole

    @cached_property
    def _usage(self) -> Usage:
        return usage_of(self._sifter.programs)

    @property
    def _functions(self) -> list[Callable[..., Any]]:
        return [*self._usage.functions, *(each.run for each in _added(self._sifter))]

    def is_worthwhile(self, size: int | None) -> bool:
        """Whether workers can do it, and gain on a source of this size. None stands for any size."""
        least = WORTHWHILE_FOR_FUNCTIONS if any(map(is_pure, self._usage.functions)) else WORTHWHILE_BYTES
        if (size is not None and size < least) or WATCHER in self._whole.scope.names:
            return False
        # A record costs more to send back as an object than to parse.
        folding = self._whole.folding
        if folding.keeps_items and not folding.frame.written and not any(map(is_pure, self._functions)):
            return False
        return self._can_be_shared

    @cached_property
    def _can_be_shared(self) -> bool:
        return _needs_no_order(self._sifter, self._is_lazy)

    def sifted(self, chunk: Chunk) -> Sifted:
        """A chunk in its turn, with whatever has been done to it ahead."""
        worked = None if chunk.invalid else chunk.worked  # A table's total is marked only after that work.
        if type(worked) is tuple:
            worked = (Sifted if self._sifter is self._whole else Prepared).unpack(worked)
        return worked if isinstance(worked, Sifted) else self._whole.sift(chunk, worked)

    def packed(self) -> bytes | None:
        """It is packed again whenever the main process has learnt more that the work may need."""
        scope = self._sifter.scope
        if not self.has_begun or (self._whole.is_leading and self._sifter is self._whole):
            return None
        evidence = scope.conventions.whole_columns() if isinstance(scope.conventions, Conventions) else {}
        clock = isinstance(scope.now, NotedClock) and bool(scope.now.reading)
        state = len(evidence), scope.origins.count_known(), clock
        if state != self._packed[0]:
            try:
                self._packed = state, self._pack(evidence)
            except Exception as error:  # Such as for a function that holds a connection.
                import logging

                self._packed = state, None
                cause = "%s uses one core, since its work cannot be handed to another process: %s"
                logging.getLogger("orchestrate").info(cause, self._sifter.name, error)
        return self._packed[1]

    def out_of_turn(self, chunk: Chunk) -> Sifted | Prepared | None:
        conventions = self._sifter.scope.conventions
        try:
            if isinstance(conventions, Conventions):
                conventions.is_out_of_turn = True
            return self._sifter.sift(chunk)
        except (Exception, OnlyInTurn):
            return None
        finally:
            if isinstance(conventions, Conventions):
                conventions.is_out_of_turn = False

    def _pack(self, evidence: Mapping[Term, Any]) -> bytes:
        places = {term: at for at, term in enumerate(_terms(self._sifter))}
        known = {places[term]: found for term, found in evidence.items() if term in places}
        added = [(each.signature, each.run) for each in _added(self._sifter)]
        has_added_formats = any(not type(f).__module__.startswith("orchestrate.") for f in FORMATS.values())
        doubts_faults = bool(self._functions) or has_added_formats
        work = self._pickled(
            (self._sifter, known, doubts_faults, decimal.getcontext(), locale.setlocale(locale.LC_ALL))
        )
        if (secrets := self._sifter.scope.secrets) and secrets.holds_secret(work):
            raise pickle.PicklingError("only this process can follow what is made of a secret")
        return pickle.dumps(PickledCall(_WorkInAWorker, (self._pickled(added), work)))

    def _pickled(self, value: object) -> bytes:
        instead = {id(self._source): self._outline, id(self._sifter.scope): self._scope}
        base: Any = pickle.Pickler
        if self._functions:
            import cloudpickle

            base = cloudpickle.Pickler

        class Substituting(base):  # type: ignore[misc]
            def reducer_override(self, part: Any) -> Any:
                if id(part) in instead:
                    return instead[id(part)]()
                if isinstance(part, Search):  # Only this process reads a source again.
                    return type(None), ()
                if isinstance(part, Source | Iterator) and not isinstance(part, type):
                    raise pickle.PicklingError("reading it changes it")
                return getattr(super(), "reducer_override", lambda _: NotImplemented)(part)

        with _own_modules_by_value(bool(self._functions)):
            Substituting(file := io.BytesIO()).dump(value)
        return file.getvalue()

    def _outline(self) -> tuple[Any, ...]:
        """The source, less its records."""
        source = self._source
        state = {"layout": source.layout, "has_exact_markup": source.has_exact_markup}
        return Source, (source.name, source.format), state

    def _scope(self) -> tuple[Any, ...]:
        scope, paths = self._sifter.scope, list(self._usage.paths)
        runs = (found.run for call in self._usage.calls for found in call.candidates)
        if any(getattr(getattr(run, "func", run), "__module__", "").endswith(".tenant") for run in runs):
            paths += [("tenant",), ("inputs",)]
        now: Any = _only_in_turn
        if isinstance(scope.now, NotedClock) and scope.now.now is Scope().now:
            now = scope.now.now
        elif isinstance(scope.now, NotedClock) and scope.now.reading:  # A step's clock stands still.
            now = _StillClock(scope.now.reading[0])
        names = _SomeNames.of(scope.names, [path for path in paths if path[0] != "item"])
        settings = scope.locale, dict(scope.namespaces), now, scope.dialect, _only_in_turn
        return Scope, (names, *settings, None, None, scope.origins._replace(opened=None, batches=()))


def _added(sifter: Sifter | Preparer) -> list[Function]:
    """The plug-ins' functions that may be called."""
    names = {getattr(node, "name", "").lstrip(".") for node in _terms(sifter)}
    defined = (each for name, found in table().items() if name.lstrip(".") in names for each in found)
    return [each for each in defined if not each.is_built_in]


def _needs_no_order(sifter: Sifter | Preparer, is_lazy: bool) -> bool:
    """Whether each function is marked as pure, or its code shows that a worker would get the same from it.

    A worker has a copy of what a function reads. Only a lazy loop runs code meanwhile that could change that.
    """
    if any(call.name.startswith("random.") for call in usage_of(sifter.programs).calls):
        return False
    called = (term for term in _terms(sifter) if isinstance(term, PythonFunction))
    return all(is_pure(each.run) for each in _added(sifter)) and all(
        is_pure(each.function)
        or (not is_lazy and set(each.names_read) <= {"item"} and _can_travel(each.function))
        for each in called
    )


def _terms(sifter: Sifter | Preparer) -> Iterator[Term]:
    """A worker parses the programs again, and so has these in the same order."""
    return (term for program in sifter.programs for term in program.tree.walk())


def _only_in_turn() -> NoReturn:
    raise OnlyInTurn


class _StillClock(NamedTuple):
    reading: datetime

    def __call__(self) -> datetime:
        return self.reading


class _SomeNames(Mapping[str, Any]):
    """All the names of a mapping, with only the values that some paths lead to."""

    def __init__(self, names: Iterable[str], values: dict[str, Any]) -> None:
        self._names, self._values = dict.fromkeys(names), values

    @classmethod
    def of(cls, value: Any, paths: list[Names], depth: int = 3) -> Any:
        is_a_table = depth == 3 or (depth and type(value) is dict and all(p and p[0] in value for p in paths))
        if not is_a_table:
            return value
        rests = {path[0]: [other[1:] for other in paths if other[0] == path[0]] for path in paths}
        return cls(value, {n: cls.of(value[n], rest, depth - 1) for n, rest in rests.items() if n in value})

    def __getitem__(self, name: str) -> Any:
        if name in self._names and name not in self._values:
            raise OnlyInTurn
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _can_travel(function: Callable[..., Any]) -> bool:
    """Whether a copy of it, with what it reads, is cheap to make and gives the same in another process."""
    footprint = Footprint([function])
    if not footprint.is_stateless or sum(map(len, footprint.tables)) > _MOST_COPIED:
        return False
    # A worker would import an installed package anew, without what has been set in it here.
    homes = {str(each.__globals__.get("__name__")) for each in footprint.functions} & sys.modules.keys()
    return homes <= {"__main__", *sys.stdlib_module_names, *(module.__name__ for module in _own_modules())}


def _own_modules() -> Iterator[ModuleType]:
    """Those of the user's own program, as against the installed ones."""
    import cloudpickle

    ours = (sys.modules["orchestrate"], cloudpickle)  # They may stand anywhere, as with `pip install -t`.
    libraries = (os.path.dirname(os.__file__), *(str(package.__path__[0]) + os.sep for package in ours))
    for name, module in list(sys.modules.items()):
        file = str(getattr(module, "__dict__", {}).get("__file__"))
        is_installed = file.startswith(libraries) or "site-packages" in file or "dist-packages" in file
        if file.endswith(".py") and not is_installed and module.__name__ == name:
            yield module


@contextmanager
def _own_modules_by_value(is_needed: bool) -> Iterator[None]:
    """Importing a user's module again would run it again, and miss what was set in it since."""
    if not is_needed:
        yield
        return
    import cloudpickle

    already = cloudpickle.list_registry_pickle_by_value()
    own = [module for module in _own_modules() if module.__name__ not in already]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


class _WorkInAWorker:
    """The plug-ins' functions are unpickled first, since parsing an expression looks its functions up."""

    def __init__(self, added: bytes, work: bytes) -> None:
        for signature, run in pickle.loads(added):
            if all(signature != known.signature for found in table().values() for known in found):
                define(signature, "", run)
        self._sifter: Sifter | Preparer
        self._sifter, known, self._doubts_faults, context, process_locale = pickle.loads(work)
        decimal.setcontext(context)
        locale.setlocale(locale.LC_ALL, process_locale)  # It names the months for `strftime`.
        scope, terms = self._sifter.scope, list(_terms(self._sifter))
        if scope.dialect.reads_any_spelling:
            scope.conventions = conventions = Conventions(scope.replace(), self._sifter.name)
            conventions.add_columns({terms[at]: found for at, found in known.items()})
            conventions.is_out_of_turn = True

    def __call__(self, chunk: Chunk) -> object:
        sifted = self._sifter.sift(chunk)
        # Others' code may fail only for being in a worker.
        if isinstance(sifted, Sifted) and sifted.faults and self._doubts_faults:
            raise OnlyInTurn
        return sifted.pack()
