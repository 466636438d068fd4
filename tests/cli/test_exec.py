"""Programs run under `clbackend exec` and `clb.substitute`, each in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import clbackend as clb
from clbackend import idle_notice
from tests.support.commands import refusal
from tests.support.passing_models import identity, onnx_identity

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
    import clbackend
    clbackend.Context()  # Only the children use a device.
    return Interpreter.__module__

if __name__ == "__main__":
    import importlib.util, os
    import ai_edge_litert.interpreter, ai_edge_litert.schema_py_generated, tflite_runtime
    import clbackend.interpreter
    assert ai_edge_litert.interpreter.Interpreter is Interpreter is clbackend.interpreter.Interpreter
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
child = "import tflite_runtime.interpreter as it; print(it.Interpreter.__module__)"
subprocess.run([sys.executable, "-c", child], check=True)
"""

USES_TOOLS = """
import os, sys
import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, NoSuchFile
from onnxruntime import quantization
from onnxruntime.capi._pybind_state import quantize_matmul_4bits
import clbackend as clb, clbackend.onnxruntime

quantization.quant_pre_process(sys.argv[1], "prepared.onnx", skip_symbolic_shape=True)
assert ort.OrtValue is ort.capi._pybind_state.OrtValue is clbackend.onnxruntime.OrtValue
assert sys.modules["onnxruntime"] is ort and issubclass(InvalidArgument, clb.Error)
assert ort.InferenceSession("prepared.onnx").run(None, {"x": [[1, 2, 3, 4]]})[0].sum() == 10
"""

HAS_NONE_INSTALLED = """
import importlib.machinery, importlib.metadata, importlib.util, os, sys, warnings

class Hiding(importlib.machinery.PathFinder):
    hidden = ("ai_edge_litert", "onnxruntime")
    @classmethod
    def find_spec(cls, name, *more):
        return None if name.startswith(cls.hidden) else super().find_spec(name, *more)
    @classmethod
    def find_distributions(cls, *context):
        return (it for it in super().find_distributions(*context) if not it._path.name.startswith(cls.hidden))

sys.meta_path[sys.meta_path.index(importlib.machinery.PathFinder)] = Hiding
import onnxruntime, tensorflow, tflite_runtime, ai_edge_litert, clbackend
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.hardware_accelerator import HardwareAccelerator

assert tensorflow.lite.Interpreter is clbackend.Interpreter
assert CompiledModel is clbackend.compiled_model.CompiledModel
for package in (onnxruntime, tflite_runtime, ai_edge_litert):
    assert importlib.metadata.version(package.__name__.replace("_", "-")) == package.__version__
assert onnxruntime.capi.onnxruntime_pybind11_state.Fail and not hasattr(onnxruntime, "ModelCompiler")
assert importlib.util.find_spec("onnxruntime") and not importlib.util.find_spec("onnxruntime.quantization")
options = onnxruntime.SessionOptions()
options.optimized_model_filepath = "optimized.onnx"
with warnings.catch_warnings(record=True) as caught:
    onnxruntime.InferenceSession(sys.argv[1], options)
assert "no file for optimized_model_filepath" in str(caught[0].message)
"""


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONWARNINGS", "ignore:ai-edge-litert support for Python")
    monkeypatch.setenv("CLBACKEND_DEVICE", "cpu")  # So that there is no note of the choice.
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
    _, output, errors = expected = python(*words)
    assert expected[0] == status
    monkeypatch.setenv("TMPDIR", os.getcwd())
    assert python(*EXEC, *words) == (status, output, f"{errors}{idle_notice._TEXT}\n")
    assert os.listdir() == ["tools"]


def test_both_runtimes_are_ours_in_the_program_and_its_children():
    Path("program.py").write_text(SPAWNS)
    ours = clb.Interpreter.__module__
    assert python(*EXEC, "--target", "generic", "program.py") == (0, f"{ours} generic\n{ours}\n", "")


def test_nothing_is_replaced_until_it_is_asked_for():
    assert python("-c", ASKS_FOR_IT) == (0, f"{clb.Interpreter.__module__}\n", "")


def test_onnx_runtimes_tools_are_its_own_and_run_on_ours():
    assert python(*EXEC, "-c", USES_TOOLS, onnx_identity((1, 4))) == (0, "", "")


def test_runtimes_that_are_not_installed_are_packages_with_metadata():
    interpreter = Path("tensorflow/lite/python/interpreter.py")
    interpreter.parent.mkdir(parents=True)
    interpreter.write_text("Interpreter = None")
    Path("tensorflow/lite/__init__.py").write_text(
        "from tensorflow.lite.python.interpreter import Interpreter"
    )
    Path("tensorflow/__init__.py").write_text("from tensorflow import lite")
    assert python(*EXEC, "-c", HAS_NONE_INSTALLED, onnx_identity((1, 4))) == (0, "", "")


@pytest.mark.parametrize("model_of", [lambda shape: identity(shape, "float32"), onnx_identity])
def test_verify_still_compares_with_the_installed_runtime(model_of):
    # Ours, in the reference's place, would fail on this device.
    model = model_of((1, 4))
    words = ("--device", "abacus", "-m", "clbackend", "verify", model, "--device", "cpu")
    status, _, errors = python(*EXEC, *words)
    assert status == 0, errors


def test_mistakes():
    for words in ([], ["-m"], ["--device", "cpu"]):
        assert "give a script" in refusal("exec", *words)
    assert "unrecognized arguments: --json" in refusal("exec", "--json", "program.py")
    with pytest.raises(clb.UnsupportedError, match="'torch' cannot be substituted"):
        clb.substitute("torch")
