"""Operators of the user's own."""

from __future__ import annotations

import inspect
import linecache
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import FrameType
from typing import Any

from clbackend.api.tensor import Tensor
from clbackend.errors import UnsupportedError
from clbackend.ir.definitions import DEFINED, Definition


def custom_operator(name: str, rule: Callable[..., Mapping[str, Any]], template: str) -> Callable[..., Any]:
    """Define an operator, and return its function. Models that are loaded from now on may use it by `name`.

    `rule` takes a description of each input, and options by keyword. It returns a dict with a (shape, dtype)
    for each output, and the numbers that the kernel needs. `template` is what one work-item does, in OpenCL C
    with Mako's syntax. It sees `item`, and each input, output and number by its name.
    """
    from clbackend.api.eager import call_many
    from clbackend.ops.custom.operator import Custom
    from clbackend.ops.custom.template import check_syntax

    if not (isinstance(name, str) and name and callable(rule) and isinstance(template, str)):
        raise UnsupportedError("custom_operator takes a name, a function and the text of a template")
    file, line = _start_of(template, sys._getframe(1)) or ("<template>", 1)
    definition = Definition(name, rule, *_parameters(name, rule), template, file, line)
    check_syntax(definition)
    DEFINED[name] = definition

    def function(*inputs: Any, out: Any = None, **options: Any) -> Tensor | tuple[Tensor, ...]:
        outs = (out,) if isinstance(out, Tensor) else out
        results = call_many(Custom.of(definition, options), inputs, outs)
        return results[0] if len(results) == 1 else results

    function.__name__, function.__qualname__, function.__doc__ = name, name, rule.__doc__
    return function


def _parameters(name: str, rule: Callable[..., Any]) -> tuple[tuple[str, ...], frozenset[str]]:
    """The names of its inputs, and of its options."""
    parameters = inspect.signature(rule).parameters.values()
    if any(it.kind is it.VAR_POSITIONAL for it in parameters):
        raise UnsupportedError(f"{name}: its rule must name each input, so it cannot take *args")
    inputs = tuple(it.name for it in parameters if it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD))
    return inputs, frozenset(it.name for it in parameters if it.kind is it.KEYWORD_ONLY)


def _start_of(template: str, caller: FrameType) -> tuple[str, int] | None:
    """Of a text that is written out in the caller's file, or in its cell of a notebook."""
    import ast

    file, lines = caller.f_code.co_filename, []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse("".join(linecache.getlines(file, caller.f_globals)))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value == template:
                lines.append(max(node.lineno, (node.end_lineno or 0) - template.count("\n")))
    return (file, min(lines, key=lambda line: abs(line - caller.f_lineno))) if lines else None
