"""How a part of a flow declares its options."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from inspect import Parameter, Signature
from keyword import iskeyword
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar, overload

from orchestrate.errors import FlowError, Place, Problem, did_you_mean
from orchestrate.options.mistakes import described, mistakes_so_far, noting
from orchestrate.options.places import place_of

T = TypeVar("T")
REQUIRED: Any = object()


class Kind(Generic[T]):
    """What an option takes: its name in the manual, its JSON Schema and its conversion."""

    def __init__(
        self, label: str, schema: Mapping[str, Any], convert: Callable[[Any], T], inner: object = None
    ) -> None:
        self.label, self.schema, self.convert = label, schema, convert
        self.inner = inner  # The Kind inside a list or a mapping, or the Options class of a nested part.


class Where(NamedTuple):
    """Where an option has an effect. `holds` is given its part, and those around that, inmost first."""

    words: str  # They follow "only", as in "on a write".
    holds: Callable[[Any, Sequence[Any]], object]


def given_with(*names: str) -> Where:
    """Beside one of these options of the same part."""
    words = f"with {' or '.join(f'`{name}`' for name in names)}"
    return Where(words, lambda part, _: any(getattr(part, name) for name in names))


class Option(NamedTuple):
    kind: Kind[Any]
    doc: str
    default: Any
    per: str
    only: Where | None = None

    @property
    def usual(self) -> Any:
        """Its value where it is not given."""
        return None if self.default in (None, REQUIRED) else self.kind.convert(self.default)


@overload
def option(
    kind: Kind[T], doc: str, default: None, *, per: str = "", only: Where | None = None
) -> T | None: ...
@overload
def option(
    kind: Kind[T], doc: str, default: object = REQUIRED, *, per: str = "", only: Where | None = None
) -> T: ...
def option(
    kind: Kind[Any], doc: str, default: object = REQUIRED, *, per: str = "", only: Where | None = None
) -> Any:
    """Declare an option. A default is written as a user would write it.

    `per` says when its expressions are evaluated, if not once as the step starts, and so which names
    they see: for each "record", "batch" or "pass", for each "result" in a reply, or for each "key" looked up.
    `only` says where it has an effect, if not everywhere. Given anywhere else, it is refused.
    """
    return Option(kind, f"{doc} Only {only.words}." if only else doc, default, per, only)


class _Signature:
    """Lets `help` and notebooks list a part's options, as `signatures.py` does for type checkers."""

    def __get__(self, part: object, model: type[Options]) -> Signature:
        def parameter(name: str) -> Parameter:
            default = model.options[name].default
            kind = Parameter.POSITIONAL_OR_KEYWORD if name == model.shorthand else Parameter.KEYWORD_ONLY
            return Parameter(name, kind, default=Parameter.empty if default is REQUIRED else default)

        names = (name for name in model.options if not iskeyword(name))
        return Signature(sorted(map(parameter, names), key=lambda each: each.kind))


class Options:
    """A part of a flow. Subclasses declare their options with `option`."""

    options: ClassVar[dict[str, Option]] = {}
    shorthand: ClassVar[str] = ""  # The option that a bare value stands for.
    place: Place | None = None
    __signature__ = _Signature()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()  # A class may be a Protocol's implementation too.
        declared = {name: value for name, value in vars(cls).items() if isinstance(value, Option)}
        for base in cls.__bases__:
            declared |= {n: o for n, o in getattr(base, "options", {}).items() if n not in declared}
        cls.options = declared

    def __init__(self, value: object = None, /, **given: Any) -> None:
        self._take(given if value is None else {self.shorthand or "value": value, **given})

    @classmethod
    def of(cls, value: object) -> Self:
        """Build from a mapping of options or the shorthand; pass a finished part through."""
        if isinstance(value, cls):
            return value
        given = cls._as_options(value)
        part = cls.__new__(cls)
        part.place = place_of(value)
        part._take(given)
        return part

    @classmethod
    def _as_options(cls, value: object) -> Mapping[str, Any]:
        if isinstance(value, Mapping):
            is_a_template_file = set(value) == {"file"} - set(cls.options)
            return {cls.shorthand: value} if cls.shorthand and is_a_template_file else value
        if not cls.shorthand:
            examples = ", ".join(list(cls.options)[:3])
            raise ValueError(f"give options such as {examples}, not {described(value)}.")
        return {cls.shorthand: value}

    def _take(self, given: Mapping[str, Any]) -> None:
        self.given = {name: value for name, value in given.items() if value is not None}
        before = mistakes_so_far()
        for name, declared in self.options.items():
            setattr(self, name, declared.usual)
        for name, value in self.given.items():
            self._convert(name, value)
        required = [name for name, declared in self.options.items() if declared.default is REQUIRED]
        self._note_missing(required)
        if all(getattr(self, name) is not None for name in required):
            self._note_mistakes(wrong_already=mistakes_so_far() > before)

    def _convert(self, name: str, value: object) -> None:
        is_known = name in self.options
        place = (is_known and place_of(value)) or place_of(name) or self.place
        with noting(place, self._label(name), value):
            if not is_known:
                hint = did_you_mean(name, self.options) or f" It takes: {', '.join(self.options)}."
                raise ValueError(f"there is no such option.{hint}")
            setattr(self, name, self.options[name].kind.convert(value))

    def _note_missing(self, required: list[str]) -> None:
        """Note each required option that is missing, unless it was already noted as misspelt."""
        for name in required:
            if name not in self.given and not did_you_mean(name, self.given.keys() - self.options.keys()):
                with noting(self.place, self._label(name)):
                    raise ValueError(f"this option is missing. {self.options[name].doc}")

    def _note_mistakes(self, wrong_already: bool) -> None:
        """Note what `mistakes` finds. A wrong option was left out, so do not also call it lacking."""
        for mistake in self.mistakes():
            if not (wrong_already and mistake.startswith("give ")):
                with noting(self.place, self.called()):
                    raise ValueError(mistake)

    def _label(self, name: str) -> str:
        return f'{self.called()}, "{name}"'

    def called(self) -> str:
        """What messages call this part."""
        return re.sub(r"(?<!^)(?=[A-Z])", " ", type(self).__name__).lower()

    def mistakes(self) -> Iterator[str]:
        """What is wrong with these options taken together. Start with "give " where one is lacking."""
        return iter(())

    def ignored(self, around: Sequence[Any]) -> Iterator[tuple[str, str]]:
        """Each option that is given and has no effect inside these parts, with where it would have one."""
        for name, declared in self.options.items():
            if declared.only and self.departs(name) and not declared.only.holds(self, around):
                yield name, declared.only.words

    def departs(self, name: str) -> bool:
        """Whether an option is given, and as other than its default."""
        return name in self.given and getattr(self, name) != self.options[name].usual

    def one_of(self, *names: str, required: bool = True) -> Iterator[str]:
        """The mistake, if more than one of these options is given, or none where one is required."""
        chosen = [name for name in names if name in self.given]
        if len(chosen) > 1:
            yield f"{' and '.join(chosen)} exclude each other. Keep one."
        elif required and not chosen:
            yield f"give one of {', '.join(names)}."

    def parts(self) -> Iterator[tuple[Option, Any]]:
        """Each value that these options hold, with lists and mappings opened."""
        for name, declared in self.options.items():
            for value in opened(getattr(self, name)):
                yield declared, value


def opened(value: object) -> Iterator[object]:
    if type(value) is dict or type(value) is list:
        for member in value.values() if isinstance(value, dict) else value:
            yield from opened(member)
    elif value is not None:
        yield value


def ignored_options(root: Options, is_exempt: Callable[[Options], bool] = lambda _: False) -> list[Problem]:
    """A problem for each option that has no effect. A child flow's must have none wherever that flow is run.

    These are not among a part's `mistakes`, so that a run which was started with one can still be finished.
    """
    found: dict[Options, dict[str, str]] = {}
    labels: dict[Options, str] = {}

    def visit(part: Options, around: tuple[Options, ...]) -> None:
        here = dict(part.ignored(around))
        found[part] = {name: where for name, where in found.get(part, here).items() if name in here}
        named = (each.called() for each in (part, *around) if hasattr(each, "keyword"))
        labels.setdefault(part, next(named, part.called()))
        for _, inner in part.parts():
            if isinstance(inner, Options) and inner not in (part, *around) and not is_exempt(inner):
                visit(inner, (part, *around))

    if not is_exempt(root):
        visit(root, ())
    problems = []
    for part, ignored in found.items():
        for name, where in ignored.items():
            place = place_of(next(key for key in part.given if key == name)) or part.place
            cause = (
                f'{labels[part]}, "{name}": this would be ignored. It has an effect only {where}. Remove it.'
            )
            problems += FlowError(cause, place, code="ignored_option").problems
    return problems


def everything_in(part: Options, seen: set[int] | None = None) -> Iterator[Any]:
    """A part, and every part and value inside it, child flows included."""
    seen = set() if seen is None else seen
    if id(part) not in seen:
        seen.add(id(part))
        yield part
        for _, value in part.parts():
            if isinstance(value, Options):
                yield from everything_in(value, seen)
            else:
                yield value
