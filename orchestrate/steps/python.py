"""The python step."""

from __future__ import annotations

import traceback
from collections.abc import Mapping, Set
from typing import Any

from orchestrate.connectors import Attempt, Retry, Verdict
from orchestrate.data import encode
from orchestrate.engine.calls.call import Addressing, OutgoingCall, read
from orchestrate.engine.calls.write import lost_reply, write
from orchestrate.engine.context import Context
from orchestrate.engine.outputs import Outputs
from orchestrate.engine.step import Step
from orchestrate.expressions.callables import PythonFunction
from orchestrate.options import FLAG, TEMPLATE, choice, nested, option
from orchestrate.options.functions import FUNCTION, loaded


class Rejected(Exception):
    """Raise in a Python step when the other system refused the records and kept none of them."""


class TryAgain(Exception):
    """Raise in a Python step when nothing was applied and a later attempt may work."""


class Python(Step, keyword="python"):
    """Call a Python function. Its parameters are filled by name: `item`, `batch`, `inputs`, `data`.

    What it returns is the output `result`; the keys of a returned dict are outputs too. When a write
    raises `orchestrate.Rejected` its records are rejected, `orchestrate.TryAgain` is retried, and anything
    else leaves them unknown.
    """

    function = option(FUNCTION, "The function; in a flow file, `file.py:name` or `module:name`.")
    effect = option(
        choice("write", "read", "none"),
        "Whether it changes another system, only reads one, or just computes. A plan holds back writes.",
        "write",
    )
    safe_to_repeat = option(FLAG, "Calling it twice for the same records does no harm.", False)
    destination = option(
        TEMPLATE, "A name for where it writes, without which no record is skipped as delivered.", None
    )
    retry = option(
        nested(Retry), "How it is tried again. A read that raises is retried only if this is set.", None
    )

    @property
    def writes(self) -> bool:
        return self.effect == "write"

    def output_names(self) -> Set[str] | None:
        return None

    def run(self, context: Context) -> Mapping[str, Any]:
        call = _FunctionCall(self, context)
        if self.writes:
            value = write(context, call).value
        else:
            # Outside a loop, what it computes from may differ after a retry.
            label = f" {context.session.number}" if self.effect == "none" and context.current is None else ""
            value = read(context, call, label, pure=self.effect == "none")
        if value is None:
            return Outputs({}, lost_reply(context))
        (result,) = value
        return {"result": result, **(result if isinstance(result, dict) else {})}


class _FunctionCall(OutgoingCall):
    def __init__(self, step: Python, context: Context) -> None:
        function = loaded(step.function)
        self._step, names = step, context.scope.names
        self._function = PythonFunction(function)
        self._arguments = self._function.arguments(names)
        self.destination = f"python:{context.flow.name}/{step.name}"
        self.retry, self.safe_to_repeat = step.retry or Retry(), step.safe_to_repeat
        current = context.current if step.writes else None
        self.every_run = current is None or not current.loop.carries_records
        self.body = b"" if current is None else current.batch.body or encode(current.batch.items)
        self.extension = current.batch.document.extension if current and current.batch.body else ""

    @property
    def addressing(self) -> Addressing:
        return Addressing(self.destination, self._step.destination, [self._function.function])

    def attempt(self, timeout: float | None) -> Attempt:
        function = self._function
        try:
            return Attempt(Verdict.DELIVERED, value=[function.call(self._arguments)])
        except Rejected as error:
            return Attempt(Verdict.REJECTED, str(error))
        except TryAgain as error:
            return Attempt(Verdict.TRY_AGAIN, str(error))
        except Exception as error:
            line = traceback.extract_tb(error.__traceback__)[-1]
            raised = f"{function.title} raised {type(error).__name__}: {error}"
            verdict = Verdict.UNKNOWN if self._step.writes or self._step.retry else Verdict.REJECTED
            return Attempt(verdict, f"{raised} ({line.filename}:{line.lineno})")
