"""`clbackend.compiled_model` beside LiteRT's."""

import inspect

import numpy as np
import pytest
from ai_edge_litert import compiled_model as theirs

import clbackend as clb
from clbackend import compiled_model as ours
from tests.support.builder import ModelBuilder


def sum_and_difference(has_signature=True):
    model = ModelBuilder()
    a, b = (model.input((1, 4), np.float32, None, name, (-1, 4)) for name in ("b", "a"))
    total, difference = (model.tensor((1, 4), np.float32, None, name) for name in ("total", "difference"))
    model.op("ADD", [a, b], [total])
    model.op("SUB", [a, b], [difference])
    model.output(total, difference)
    if has_signature:  # The names sort in another order than the tensors have.
        model.signature("both", {"m": b, "z": a}, {"x": difference, "y": total})
    return model.build()


@pytest.mark.parametrize("has_signature", [False, True])
def test_it_describes_and_runs_a_model_as_litert_does(has_signature):
    content = sum_and_difference(has_signature)

    def answers(runtime):
        model = runtime.CompiledModel.from_buffer(content, runtime.HardwareAccelerator.CPU)
        signature = model.get_signature_by_index(0)
        key = signature["key"]
        yield (
            signature,
            model.get_signature_list(),
            model.get_num_signatures(),
            model.get_signature_index("?"),
        )
        for rows in (1, 2):
            model.resize_input_tensor(0, [rows, 4])
            model.resize_input_tensor_by_name(key, signature["inputs"][1], [rows, 4])
            inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
            for step, buffer in enumerate(inputs, 1):
                buffer.write(step * np.arange(4 * rows, dtype=np.float32))
            model.run_by_index(0, inputs, outputs)
            yield [(it.get_tensor_details(), it.read(4 * rows, np.float32).tolist()) for it in outputs]
            yield model.get_input_tensor_details(key), model.get_output_tensor_details(key)
            yield model.get_input_buffer_requirements(1), model.get_output_buffer_requirements(0)
        named = {name: model.create_output_buffer_by_name(key, name) for name in signature["outputs"]}
        model.run_by_name(key, dict(zip(signature["inputs"], inputs[::-1], strict=True)), named)
        yield {name: it.read(8, np.float32).tolist() for name, it in named.items()}

    assert list(answers(ours)) == list(answers(theirs))


def test_a_buffer_from_host_memory_shares_it():
    model, arrays = ours.CompiledModel.from_buffer(sum_and_difference()), np.zeros((4, 1, 4), np.float32)
    buffers = [ours.TensorBuffer.create_from_host_memory(it) for it in arrays]
    arrays[:2, 0] = [[5], [3]]
    model.run_by_index(0, buffers[:2], buffers[2:])
    assert arrays[2:, 0, 3].tolist() == [8, 2]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda model: model.from_buffer(b"no model at all"),
        lambda model: model.run_by_index(0, [], model.create_output_buffers(0)),
        lambda model: model.run_by_name("other", {}, {}),
        lambda model: model.resize_input_tensor(0, [1, 5]),
        lambda model: model.resize_input_tensor_by_name("both", "other", [1, 4]),
        lambda model: model.create_input_buffers(0)[0].write(np.zeros(5, np.float32)),
        lambda model: model.create_input_buffers(0)[0].write(np.zeros(2)),
        lambda model: model.create_input_buffers(0)[0].read(5, np.float32),
    ],
)
def test_our_error_is_also_the_one_that_litert_raises(mistake):
    content = sum_and_difference()
    with pytest.raises((RuntimeError, ValueError)) as raised:
        mistake(theirs.CompiledModel.from_buffer(content))
    with pytest.raises(raised.type) as raised:
        mistake(ours.CompiledModel.from_buffer(content))
    assert isinstance(raised.value, clb.Error)


@pytest.mark.parametrize("name", ours.__all__)
def test_each_class_has_litert_s_members(name):
    def members(runtime):
        found = getattr(runtime, name)
        return {it for it in (*dir(found), *inspect.get_annotations(found)) if it[0] != "_"}

    assert members(theirs) - members(ours) <= {"capsule"}
