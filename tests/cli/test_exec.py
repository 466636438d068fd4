"""Programs run under `clbackend exec` and `clb.substitute`, each in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import clbackend as clb
from tests.support.commands import refusal
from tests.support.passing_models import identity

EXEC = ("-m", "clbackend", "exec")

SHOWS_ITSELF = """
import sys
print(sys.argv, sys.path, __name__, __file__, __package__, sys.stdin.read(), "numpy" in sys.modules)
print(getattr(sys, "customized", False), sys.modules["__main__"].__dict__ is globals())
{ending}
"""

SPAWNS = """
import multiprocessing, subprocess, sys
from tflite_runtime.interpreter import Interpreter, load_delegate

def whose():
    return Interpreter.__module__

if __name__ == "__main__":
    import importlib.util, os
    import ai_edge_litert.interpreter, ai_edge_litert.schema_py_generated, tflite_runtime
    import clbackend.interpreter
    assert ai_edge_litert.interpreter is tflite_runtime.interpreter is clbackend.interpreter
    assert ai_edge_litert.schema_py_generated.Model and tflite_runtime.__version__
    assert importlib.util.find_spec("tflite_runtime.absent") is None
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(whose), os.environ["CLBACKEND_TARGET"], flush=True)
    subprocess.run([sys.executable, "-c", "import program; print(program.whose())"], check=True)
"""

ASKS_FOR_IT = """
import importlib.util, subprocess, sys
import clbackend as clb, clbackend.interpreter
import ai_edge_litert.interpreter
from clbackend.verification.reference import litert

theirs = ai_edge_litert.interpreter.Interpreter
assert theirs is not clb.Interpreter
clb.substitute("ai_edge_litert")
assert ai_edge_litert.interpreter.Interpreter is clb.Interpreter
assert importlib.util.find_spec("tflite_runtime") is None
assert litert("interpreter").__file__ == theirs.__init__.__code__.co_filename
clb.substitute()
child = "import tflite_runtime.interpreter as it; print(it.__name__)"
subprocess.run([sys.executable, "-c", child], check=True)
"""


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONWARNINGS", "ignore:ai-edge-litert support for Python")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(clb.__file__).parents[1]), prepend=os.pathsep)


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, input="typed")
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    ("start", "ending", "status"),
    [(["tools/program.py"], "1 / 0", 1), (["-m", "tools.program"], "sys.exit(7)", 7)],
)
def test_a_program_sees_what_it_does_under_python(start, ending, status, monkeypatch):
    Path("tools").mkdir()
    Path("tools/program.py").write_text(SHOWS_ITSELF.format(ending=ending))
    if status == 7:
        Path("tools/sitecustomize.py").write_text("import sys; sys.customized = True")
        monkeypatch.setenv("PYTHONPATH", os.path.abspath("tools"), prepend=os.pathsep)
    words = (*start, "--device", "x", "--", "-h", "-m", "")
    expected = python(*words)
    assert expected[0] == status and python(*EXEC, *words) == expected


def test_both_runtimes_are_ours_in_the_program_and_its_children():
    Path("program.py").write_text(SPAWNS)
    ours = clb.Interpreter.__module__
    assert python(*EXEC, "--target", "generic", "program.py") == (0, f"{ours} generic\n{ours}\n", "")


def test_nothing_is_replaced_until_it_is_asked_for():
    assert python("-c", ASKS_FOR_IT) == (0, "clbackend.interpreter\n", "")


def test_verify_still_compares_with_litert():
    # Our Interpreter, in the reference's place, would fail on this device.
    model = identity((1, 4), "float32")
    words = ("--device", "abacus", "-m", "clbackend", "verify", model, "--device", "cpu")
    status, _, errors = python(*EXEC, *words)
    assert status == 0, errors


def test_mistakes():
    for words in ([], ["-m"], ["--device", "cpu"]):
        assert "give a script" in refusal("exec", *words)
    assert "unrecognized arguments: --json" in refusal("exec", "--json", "program.py")
    with pytest.raises(clb.UnsupportedError, match="'torch' cannot be substituted"):
        clb.substitute("torch")
