"""Programs that follow the docs keep working, so the public names and signatures are pinned.

public_api.txt lists them. A release may add lines, and keyword-only options with defaults, but nothing else.
"""

import builtins
import enum
import inspect
from pathlib import Path

import pytest

import clbackend as clb
from clbackend import compiled_model, onnxruntime
from tests.support.signatures import OPERATORS, signature_of

PINNED = Path(__file__).with_name("public_api.txt")
BUILTIN_NAMES = {"abs", "compile", "pow", "round", "slice", "sum"}
# Optional arguments that may be given by position: tensors, and what the layout operators move by.
POSITIONAL = {"beta", "bias", "crops", "paddings", "perm", "weights"}
WITHOUT_OUT = {"unique", "where"}  # No caller can know the shapes of their results.
# Their constructors' arguments are not public.
HANDED_OUT = (
    *(clb.Model, clb.Tensor),
    *(onnxruntime.ModelMetadata, onnxruntime.NodeArg, onnxruntime.RunOptions, onnxruntime.SessionOptions),
    *(
        compiled_model.CompiledModel,
        compiled_model.Environment,
        compiled_model.Options,
        compiled_model.TensorBuffer,
    ),
)


def describe(name, it):
    if inspect.ismodule(it):
        for member in sorted(it.__all__):
            yield from describe(f"{name}.{member}", getattr(it, member))
    elif inspect.isfunction(it):
        yield name + signature_of(it)
    elif not inspect.isclass(it):
        yield name
    elif issubclass(it, enum.Enum):
        yield f"enum {name}: {', '.join(it.__members__)}"
    elif issubclass(it, Exception):
        yield f"exception {name}: {', '.join(base.__name__ for base in it.__bases__)}"
    else:
        yield f"class {name}{'' if it in HANDED_OUT else signature_of(it)}"
        for member in sorted({*dir(it), *inspect.get_annotations(it)}):
            if not member.startswith("_") or member in ("__array__", "__call__", "__dlpack__", "__enter__"):
                yield from describe(f"{name}.{member}", getattr(it, member, None))


def surface():
    names = sorted({*clb.__all__, *BUILTIN_NAMES})
    ours = [line for name in names for line in describe(name, getattr(clb, name))]
    errors = onnxruntime.capi.onnxruntime_pybind11_state
    return [
        *ours,
        *describe("compiled_model", compiled_model),
        *describe("onnxruntime", onnxruntime),
        *describe("onnxruntime.capi.onnxruntime_pybind11_state", errors),
    ]


def test_names_and_signatures_are_the_pinned_ones():
    assert surface() == PINNED.read_text().splitlines()


def test_a_star_import_gives_all_that_is_public_but_shadows_no_builtin():
    imported = {}
    exec("from clbackend import *", imported)
    public = {name for name, it in inspect.getmembers(clb) if name[0] != "_" and not inspect.ismodule(it)}
    assert set(imported) - {"__builtins__"} == (public - BUILTIN_NAMES) | {"fixedpoint", "shapes"}
    assert not set(imported) & set(dir(builtins))


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_takes_out_and_its_options_by_keyword(name):
    parameters = inspect.signature(OPERATORS[name]).parameters
    if name in WITHOUT_OUT:
        assert "out" not in parameters
    else:
        assert (parameters["out"].kind, parameters["out"].default) == (inspect.Parameter.KEYWORD_ONLY, None)
    positional = [it for it in parameters.values() if it.kind != it.KEYWORD_ONLY]
    assert {it.kind for it in positional} == {inspect.Parameter.POSITIONAL_OR_KEYWORD}
    assert {it.name for it in positional if it.default is not it.empty} <= POSITIONAL
    assert OPERATORS[name].__doc__
