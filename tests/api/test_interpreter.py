"""Scripts that run unchanged against LiteRT's Interpreter and ours, and must see the same things."""

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

import clbackend as clb
from clbackend.ir.values import INT2, INT4
from tests.support.builder import ModelBuilder
from tests.support.elements import NARROW_TYPES, PACKED_INTEGERS
from tests.support.reference import random_array
from tests.support.shared_models import MODELS, needs_shared_models
from tests.support.small_models import accumulator, quantized_sum, reshaper

A, B = random_array(np.random.default_rng(0), (2, 3, 4), np.int8)


def plain(seen):
    """What a script saw, in a form that == compares fully, types included."""
    if isinstance(seen, np.ndarray):
        return seen.dtype, seen.shape, seen.tolist()
    if isinstance(seen, dict):
        return [(key, plain(it)) for key, it in seen.items()]
    return (type(seen), [*map(plain, seen)]) if isinstance(seen, list | tuple) else (type(seen), seen)


def failure(action):
    """Not by pytest.raises, whose traceback LiteRT would take for a reference to its data."""
    kinds = (ValueError, RuntimeError, TypeError)
    try:
        action()
    except kinds as error:
        return [isinstance(error, kind) for kind in kinds]
    pytest.fail("nothing was raised")


def assert_same(script):
    def transcript(module):
        def make(content=None, **options):
            options.setdefault("experimental_op_resolver_type", module.OpResolverType.BUILTIN_REF)
            return module.Interpreter(model_content=content, **options)

        return [plain(seen) for seen in script(make)]

    for step, (ours, theirs) in enumerate(zip(transcript(clb), transcript(litert), strict=True)):
        assert ours == theirs, f"step {step}"


def test_inference_details_and_resizing():
    def script(make):
        it = make(quantized_sum().build(), num_threads=2, experimental_preserve_all_tensors=True)
        yield it.get_tensor_details(), it.get_tensor(2), it.num_subgraphs()
        for batch in (1, 3):
            for details in it.get_input_details():
                it.resize_tensor_input(details["index"], [batch, 4], strict=True)
            yield it.get_input_details(), it.get_output_details()
            it.allocate_tensors()
            yield it.get_tensor_details()
            it.set_tensor(0, A[:batch])
            it.tensor(1)()[:] = B[:batch]
            it.allocate_tensors()
            it.invoke()
            it.get_tensor(4)[:] = 0
            yield [it.get_tensor(index) for index in range(5)], it.tensor(4)().copy()

    assert_same(script)


def test_misuse_raises_the_same_types():
    def script(make):
        content, a = quantized_sum().build(), A[:1]
        yield failure(make)
        yield failure(lambda: make(content, model_path="both"))
        yield failure(lambda: make(model_path="/no/such/model.tflite"))
        yield failure(lambda: make(b"not a model at all"))
        yield failure(lambda: make(content, num_threads=0))
        yield failure(lambda: make(content, experimental_op_resolver_type=2))
        it = make(content)
        yield from map(
            failure, (it.invoke, it.tensor(0), lambda: it.get_tensor(0), lambda: it.set_tensor(0, a))
        )
        it.allocate_tensors()
        for index in (99, -1, "a"):
            yield failure(lambda index=index: it.get_tensor(index))
        for value in (a.astype(np.float32), a[0], a[:, :2], a.tolist()):
            yield failure(lambda value=value: it.set_tensor(0, value))
        for arguments in ((0, [1, 5], True), (0, [4], True), (99, [1, 4]), (0, [[1, 4]]), (2, [1, 4])):
            yield failure(lambda arguments=arguments: it.resize_tensor_input(*arguments))
        yield failure(lambda: it.get_tensor_details(1))
        yield failure(lambda: it.get_signature_runner("other"))
        held = it.tensor(0)()[0]
        yield failure(it.invoke), failure(it.allocate_tensors)
        del held
        it.resize_tensor_input(0, [2, 5])
        yield failure(it.invoke), failure(it.allocate_tensors)
        runner = make(content).get_signature_runner()
        yield failure(lambda: runner(first=a)), failure(lambda: runner(first=a, third=a))

    assert_same(script)


def test_signatures_and_resource_variables():
    def script(make):
        it = make(accumulator().build())
        yield it.get_signature_list(), failure(it.get_signature_runner)
        add, peek = it.get_signature_runner("add"), it.get_signature_runner("peek")
        yield add.get_input_details(), peek.get_output_details()
        for x in ([1, 1, 1], [5], [2, 3, 4]):
            yield add(x=np.float32(x)), peek(x=np.float32(x))
            it.reset_all_variables()

    assert_same(script)


def test_a_shape_that_is_an_input():
    def script(make):
        it = make(reshaper().build())
        it.allocate_tensors()
        for lengths in ([2, 3], [5, 1]):
            it.set_tensor(0, np.arange(12, dtype=np.float32))
            it.set_tensor(1, np.int32(lengths))
            it.invoke()
            (details,) = it.get_output_details()
            yield details, it.get_tensor(details["index"])

    assert_same(script)


@needs_shared_models
def test_variable_tensors_of_a_real_model():
    def script(make):
        it, rng = make(model_path=MODELS / "dtln_int8.tflite"), np.random.default_rng(0)
        yield it.get_tensor_details()
        it.allocate_tensors()
        (source,), (result,) = it.get_input_details(), it.get_output_details()
        for call in range(6):
            if call == 3:
                it.reset_all_variables()
            it.set_tensor(source["index"], random_array(rng, source["shape"], np.int8))
            it.invoke()
            yield it.get_tensor(result["index"])

    assert_same(script)


def test_what_litert_leaves_undefined_is_an_error():
    it = clb.Interpreter(model_content=quantized_sum().build())
    it.allocate_tensors()
    it.invoke()
    with pytest.raises(ValueError, match="experimental_preserve_all_tensors"):
        it.get_tensor(3)
    with pytest.raises(ValueError, match="constant"):
        it.set_tensor(2, np.zeros((2, 2), np.int8))


def test_an_unsupported_model_is_refused_by_the_constructor():
    model = quantized_sum()
    model.op("Unheard", [0], [model.tensor((), np.int8)])
    with pytest.raises(clb.UnsupportedError, match="Unheard") as raised:
        clb.Interpreter(model_content=model.build())
    assert isinstance(raised.value, RuntimeError)


@pytest.mark.parametrize("dtype", [it for it in NARROW_TYPES if it != INT2], ids=str)
def test_narrow_types(dtype):
    model, array = ModelBuilder(), random_array(np.random.default_rng(0), (5,), dtype)
    x, y, constant = model.input((5,), dtype), model.tensor((5,), dtype), model.constant(array)
    model.op("RESHAPE", [x, model.constant([5])], [y])
    model.blockwise(np.zeros((2, 4), INT4), np.float16([[1, 2], [3, 4]]))
    model.output(y)

    def script(make):
        it = make(model.build())
        it.allocate_tensors()
        yield it.get_tensor_details(), (spelled := it.get_tensor(constant))
        it.set_tensor(x, spelled)
        it.invoke()
        yield it.get_tensor(y), failure(lambda: it.set_tensor(x, np.zeros(5, np.int16)))
        if dtype in PACKED_INTEGERS:
            yield failure(lambda: it.set_tensor(x, np.full_like(spelled, 16)))
        else:
            yield it.tensor(y)().copy()

    assert_same(script)


def test_narrow_arrays_are_taken_too():
    model = ModelBuilder()
    model.output(x := model.input((3,), INT2))
    it = clb.Interpreter(model_content=model.build())
    it.allocate_tensors()
    it.set_tensor(x, np.array([-2, 1, 1], INT2))
    it.tensor(x)()[2] = -1
    it.invoke()
    assert plain(it.get_tensor(x)) == plain(np.int8([-2, 1, -1]))
    assert plain(clb.load(model.build())([-2, 1, 0])[0]) == plain(np.array([-2, 1, 0], INT2))
    with pytest.raises(clb.ShapeError, match="must be int2"):
        clb.load(model.build())([2, 1, 0])
