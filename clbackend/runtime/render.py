"""Rendering kernel descriptions into the source of one program.

Besides its constants, every template sees:

- `target`, and `dtypes`, which maps each of the kernel's arguments to its NumPy dtype;
- `lib.file.name(...)`: the text of a def in kernels_cl/lib/file.cl.mako (elsewhere: `lib["dir/file"]`);
- `fn.file.name(...)`: the name of a C function or type, which that def writes once for the whole program;
- `kernel_attribute(text)`, by which a def asks for an attribute on every kernel that uses it;
- `body_of(kernel)`: the body of another kernel;
- `ctype(dtype)` and `register(dtype)`: an element's C type in memory and in a register;
- `kind_of(dtype)` and `bits_of(dtype)`, which unlike NumPy's attributes are right for the narrow types;
- `Lanes(n)`, which prints as a vector type's suffix, and `lanes_of(vector, start, count)`.
"""

from __future__ import annotations

import io
import textwrap
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from clbackend.ir.dtypes import bits_of, ctype, kind_of
from clbackend.ir.values import DType
from clbackend.kernels.target import Target
from clbackend.kernels.work import Kernel
from clbackend.runtime.cache import digest_of_files, key_of

PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package once installed, and beside it in a checkout.
TEMPLATES = PACKAGE / "kernels_cl" if (PACKAGE / "kernels_cl").is_dir() else PACKAGE.parent / "kernels_cl"


class Lanes(int):
    """A number of vector lanes. One lane prints as nothing, so that `int${N}` is always a type."""

    def __str__(self) -> str:
        return "" if self == 1 else int.__repr__(self)

    def __format__(self, _: str) -> str:
        return str(self)


def register(dtype: DType) -> str:
    if dtype.str[1:] == "f4":
        return "float"
    return "long" if dtype.itemsize == 8 or dtype.str[1:] == "u4" else "int"


def lanes_of(vector: str, start: int, count: int) -> str:
    return f"{vector}.s" + "".join(f"{lane:x}" for lane in range(start, start + count))


def kernel_name(kernel: Kernel, index: int) -> str:
    return f"{kernel.template.replace('/', '_')}_{index}"


def render(kernels: Sequence[Kernel], target: Target) -> str:
    """The source of a program with these kernels, each named by `kernel_name`."""
    return _Renderer(target).program(kernels)


@cache
def templates_digest() -> str:
    """Changes whenever equal kernels might render differently. Templates read the properties of constants."""
    python = (digest_of_files(PACKAGE / folder, ".py") for folder in ("ir", "kernels"))
    return key_of(Path(__file__).read_text("utf-8"), *python, digest_of_files(TEMPLATES, ".mako"))


@cache
def _lookup() -> Any:
    # Imported late: a start with warm caches never needs Mako.
    from mako.lookup import TemplateLookup

    return TemplateLookup([str(TEMPLATES)], strict_undefined=True, filesystem_checks=False)


class _Files:
    """`files.memory.load(...)` or `files["lib/memory"].load(...)` calls `call("lib/memory", "load", ...)`."""

    def __init__(self, call: Callable[..., str], file: str | None = None) -> None:
        self._call, self._file = call, file

    def __getitem__(self, file: str) -> _Files:
        return _Files(self._call, file)

    def __getattr__(self, name: str) -> Any:
        return self[f"lib/{name}"] if self._file is None else partial(self._call, self._file, name)


class _Renderer:
    def __init__(self, target: Target) -> None:
        self._names: dict[object, str] = {}
        self._definitions: list[str] = []
        self._attributes: set[str] = set()  # Those that the kernel or function being rendered has asked for.
        self._attributes_by_function: dict[str, set[str]] = {}
        self._variables: dict[str, Any] = {
            "target": target,
            "lib": _Files(self._text),
            "fn": _Files(self._function),
            "body_of": self._body,
            "kernel_attribute": self._kernel_attribute,
            **{helper.__name__: helper for helper in (ctype, register, kind_of, bits_of, Lanes, lanes_of)},
        }

    def program(self, kernels: Sequence[Kernel]) -> str:
        bodies = [self._kernel(kernel, kernel_name(kernel, index)) for index, kernel in enumerate(kernels)]
        return "\n\n".join([self._text("lib/program", "prelude"), *self._definitions, *bodies]) + "\n"

    def _kernel(self, kernel: Kernel, name: str) -> str:
        self._attributes = set()
        body = self._body(kernel)
        return self._text("lib/program", "kernel", name, kernel, body, sorted(self._attributes))

    def _kernel_attribute(self, text: str) -> str:
        self._attributes.add(text)
        return ""

    def _body(self, kernel: Kernel) -> str:
        self._variables["dtypes"] = dict(kernel.inputs + kernel.outputs + kernel.scalars)
        template = _lookup().get_template(f"{kernel.template}.cl.mako")
        body = template.render(**self._variables, **dict(kernel.constants))
        return textwrap.dedent(body).strip()

    def _text(self, file: str, definition: str, /, *arguments: Any, **options: Any) -> str:
        from mako.runtime import Context

        text = io.StringIO()
        template = _lookup().get_template(f"{file}.cl.mako").get_def(definition)
        template.render_context(Context(text, **self._variables), *arguments, **options)
        return text.getvalue().strip()

    def _function(self, file: str, definition: str, /, *arguments: Any, **options: Any) -> str:
        key = (file, definition, arguments, tuple(sorted(options.items())))
        if key not in self._names:
            name = self._names[key] = f"{definition}_f{len(self._names)}"
            callers_attributes, self._attributes = self._attributes, set()
            # Rendered before it is appended, so that the functions it calls precede it.
            self._definitions.append(self._text(file, definition, name, *arguments, **options))
            self._attributes_by_function[name], self._attributes = self._attributes, callers_attributes
        self._attributes |= self._attributes_by_function[self._names[key]]
        return self._names[key]
