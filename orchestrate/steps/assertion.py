"""The assert step."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from orchestrate.engine.context import Context
from orchestrate.engine.step import Step
from orchestrate.errors import StepError
from orchestrate.options import EXPRESSION, TEMPLATE, option


class Assert(Step, keyword="assert"):
    """Fail unless something holds."""

    that = option(EXPRESSION, "What must hold.")
    message = option(TEMPLATE, "What to say if it does not.", None)

    def run(self, context: Context) -> Mapping[str, Any]:
        if not self.that.holds(context.scope):
            said = (
                self.message.render(context.scope, "text")
                if self.message
                else f"`{self.that.source}` is false."
            )
            raise StepError(said, code="assertion")
        return {}
