"""What programs take from LiteRT's `interpreter` module, besides running a model."""

import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

from clbackend import interpreter as ours
from tests.api.test_interpreter import assert_same, failure, plain
from tests.support.builder import ModelBuilder
from tests.support.small_models import accumulator, quantized_sum
from tests.support.sparse import pruned, sparse_constant

FORKS = """
import os, sys
import numpy as np
from clbackend.interpreter import Interpreter

it = Interpreter(sys.argv[1])
it.get_input_details(), it.get_output_details(), it.get_tensor_details(), it._get_ops_details()
it.get_tensor(2), it.get_signature_runner().get_input_details(), it.reset_all_variables()
it.resize_tensor_input(0, [1, 4])
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
it.allocate_tensors()
for index in (0, 1):
    it.set_tensor(index, np.int8([[1, 20, -30, 4]]))
it.invoke()
print(it.get_tensor(4).tolist())
"""


def test_it_has_litert_s_classes_and_functions():
    defined = {name for name, it in vars(litert).items() if getattr(it, "__module__", "") == litert.__name__}
    assert {it for it in defined if not it.startswith("_")} == set(ours.__all__)


@pytest.mark.parametrize("model", [quantized_sum, accumulator])
def test_private_methods(model):
    def script(make):
        it = make(model().build())
        yield it._get_ops_details(), it._get_op_details(0), it._get_full_signature_list()
        yield it._get_tensor_details(np.int32(0), it.num_subgraphs() - 1)
        yield failure(lambda: it._get_op_details(99)), failure(lambda: it._get_tensor_details(99, 0))

    assert_same(script)


def test_sparsity_parameters_and_omitted_operands():
    model, rng = ModelBuilder(), np.random.default_rng(0)
    x = model.input((1, 8), np.float32)
    for blocks, vector in (({}, "Int32Vector"), ({1: 4}, "Uint8Vector"), ({0: 2, 1: 2}, "Uint16Vector")):
        weights = sparse_constant(
            model, pruned(rng, (4, 8), np.float32, blocks), blocks=blocks, vector=vector
        )
        model.op("FULLY_CONNECTED", [x, weights, None], [y := model.tensor((1, 4), np.float32)])
        model.output(y)
    model.table.tensors[sparse_constant(model, np.eye(2, dtype=np.int8))].sparsity.blockMap = None

    def script(make):
        it = make(model.build())
        assert sum(bool(details["sparsity_parameters"]) for details in it.get_tensor_details()) == 4
        yield it.get_tensor_details(), it._get_ops_details()

    assert_same(script)


def test_delegates_and_the_other_constructors():
    content, delegate = accumulator().build(), ours.load_delegate("libvx_delegate.so", {"cache": 1})
    it = ours.InterpreterWithCustomOps(["register"], model_content=content, experimental_delegates=[delegate])
    expected = litert.SignatureRunner(litert.Interpreter(model_content=content), "add")
    assert plain(ours.SignatureRunner(it, "add").get_input_details()) == plain(expected.get_input_details())
    assert failure(ours.SignatureRunner) == failure(litert.SignatureRunner)
    for kind in (ValueError, OSError):
        with pytest.raises(kind, match="Edge TPU"):
            ours.load_delegate("/usr/lib/libedgetpu.so.1")


def test_a_process_may_fork_after_reading_the_details(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(quantized_sum().build())
    runner = litert.Interpreter(path, experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF)
    runner.allocate_tensors()
    for index in (0, 1):
        runner.set_tensor(index, np.int8([[1, 20, -30, 4]]))
    runner.invoke()
    done = subprocess.run([sys.executable, "-c", FORKS, path], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, f"{runner.get_tensor(4).tolist()}\n"), done.stderr
