"""A user's template as C, with every fault at the user's own line."""

from __future__ import annotations

import json
import math
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from mako.runtime import Context
from mako.template import ModuleInfo, Template

from clbackend.errors import DeviceError
from clbackend.ir.definitions import Definition

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_REFUSED_CALLS = {
    # Work-items are looped over, cut into launches and joined with others, so these would give wrong results.
    r"get_(global|local|group|num|work)_\w+|barrier|(async_)?work_group_\w+|(get_)?sub_group_\w+": (
        "work-items have no groups, so use `item` and not {}"
    ),
    # PoCL 3 then changes the parameters of every function that leads to it, and runs nothing or hangs.
    "printf": "{} is not available; write what you want to see to an output",
}


@dataclass(frozen=True)
class Code:
    """Moving a template within its file changes only `with_lines`, and so builds nothing again."""

    text: str
    with_lines: str = field(compare=False, repr=False)  # The same, with #line directives.

    @property
    def words(self) -> set[str]:
        return set(re.findall(r"\w+", _COMMENT.sub(" ", self.text), re.ASCII))

    @property
    def macros(self) -> list[str]:
        return sorted(set(re.findall(r"^\s*#\s*(?:define|undef)\s+(\w+)", self.text, re.MULTILINE)))


def check_syntax(definition: Definition) -> None:
    try:
        _parsed(definition.template)
    except Exception as error:
        message = re.sub(r" at line: \d+ char: \d+$", "", str(error))
        raise _fault(definition, getattr(error, "lineno", None) or 1, message) from None


def rendered(definition: Definition, variables: Mapping[str, Any], plain: Callable[[Any], Any]) -> Code:
    """The template sees what `plain` makes of a variable. It is called only for those that are used."""
    template, lines = _parsed(definition.template)
    used = {name: plain(it) for name, it in variables.items() if f"context[{name!r}]" in template.code}
    output = _Output(lines)
    try:
        template.render_context(Context(output, **used))
    except Exception as error:
        line = _line_of(error, template, lines)
        raise _fault(definition, line, f"{type(error).__name__}: {error}") from error
    text = "\n".join(output.lines)
    without_comments = _COMMENT.sub(lambda comment: re.sub(".", " ", comment[0]), text)
    for names, message in _REFUSED_CALLS.items():
        if call := re.search(rf"\b({names})\s*\(", without_comments):
            raise _fault(
                definition, output.origins[text.count("\n", 0, call.start())], message.format(call[1])
            )
    file = json.dumps(definition.file, ensure_ascii=False)
    located = (
        f"#line {definition.line + origin - 1} {file}\n{line}"
        for origin, line in zip(output.origins, output.lines, strict=True)
    )
    return Code(text, "\n".join(located))


def as_c(value: object) -> str:
    """What `${value}` writes."""
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    if not isinstance(value, int | float | np.number):
        return str(value)
    if isinstance(value, int | np.integer):
        text = str(value)
    else:  # Without the suffix it is a double, which many devices lack.
        text = f"{float(value)!r}f" if math.isfinite(value) else str(value).upper().replace("INF", "INFINITY")
    return f"({text})" if text.startswith("-") else text


@lru_cache(64)
def _parsed(text: str) -> tuple[Template, list[int]]:
    """With the template's line for each line of the Python that Mako makes of it."""
    imports = [f"from {__name__} import as_c"]
    template = Template(text, strict_undefined=True, imports=imports, default_filters=["as_c"])
    return template, ModuleInfo.get_module_source_metadata(template.code, full_line_map=True)["full_line_map"]


class _Output:
    """Mako writes to this. It notes which line of the template each line comes from."""

    def __init__(self, template_lines: list[int]) -> None:
        self.lines, self.origins = [""], [1]
        self._template_lines = template_lines

    def write(self, text: str) -> None:
        origin = self._template_lines[sys._getframe(1).f_lineno - 1]
        first, *others = text.split("\n")
        if not self.lines[-1].strip():
            self.origins[-1] = origin
        self.lines[-1] += first
        self.lines += others
        self.origins += range(origin + 1, origin + 1 + len(others))


def _line_of(error: Exception, template: Template, lines: list[int]) -> int:
    # Mako looks every name up before the first line.
    name = re.match(r"'(\w+)'", str(error)) if isinstance(error, NameError) else None
    if name and (use := re.search(rf"(\$\{{|%).*\b{name[1]}\b", template.source)):
        return int(template.source.count("\n", 0, use.start())) + 1
    frames = traceback.extract_tb(error.__traceback__)
    own = [it.lineno for it in frames if it.filename == template.module.__name__ and it.lineno]
    return max(lines[own[-1] - 1], 1) if own else 1


def _fault(definition: Definition, line: int, message: str) -> DeviceError:
    return DeviceError(f"{definition.name}: {definition.file}:{definition.line + line - 1}: {message}")
