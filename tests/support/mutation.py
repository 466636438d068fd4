"""Seeded damage to model files. Whatever is done to one, it must give a result or a clb.Error."""

import struct
from functools import cache

import numpy as np

import clbackend as clb
from clbackend.api.context import selector_of
from clbackend.api.network import Network
from clbackend.api.offline import plan_of
from clbackend.compiler.passes import optimize
from clbackend.compiler.schedule import Graph
from clbackend.compiler.selection import select_kernels
from clbackend.importers.reader import read_model
from clbackend.importers.tflite.operators import READERS
from clbackend.kernels.work import Launch
from tests.support import small_models
from tests.support.reference import random_array

ORIGINALS = (
    small_models.classifier,
    lambda: small_models.classifier(np.float32, "circle"),
    small_models.mover,
    small_models.accumulator,
    small_models.reshaper,
    small_models.quantized_sum,
)
NUMBERS = (0, 1, -1, 2, -2, 3, 4, 7, 127, 255, 1000, 2**16, 2**24, 2**31 - 1, -(2**31))
SCALES = (0.0, -1.0, 1e-40, 1e-20, 1e20, 3e38, float("inf"), float("nan"))
_LARGEST_RUN_BYTES = 2**22


def mutant(seed):
    """The index of an original, and a damaged copy of it."""
    rng = np.random.default_rng(seed)
    which = int(rng.integers(len(ORIGINALS)))
    if rng.random() < 0.4:
        return which, with_damaged_bytes(_original(which), rng)
    model = ORIGINALS[which]()
    for _ in range(rng.integers(1, 3)):
        pick(rng, (_damage_tensor, _damage_constant, _damage_operator, _damage_option))(model, rng)
    return which, model.build()


def exercise(seed, context):
    """How far the mutant got: "refused", "planned" or "ran". Any other exception escapes.

    Compiling is slow, so only mutants that need the same kernels as their original are run.
    """
    which, content = mutant(seed)
    try:
        network = Network(read_model(content))
        kernels = _kernels(network, context)
        if kernels is None or kernels != _original_kernels(which, context):
            return "planned"
        with clb.load(content, context=context) as model:
            model(*_inputs(network))
    except clb.Error:
        return "refused"
    return "ran"


@cache
def _original(which):
    return ORIGINALS[which]().build()


@cache
def _original_kernels(which, context):
    return _kernels(Network(read_model(_original(which))), context)


def _inputs(network):
    """Noise, but for an input that decides a shape, which gets what `reshaper` can take."""
    main, rng = network.file.subgraphs[0], np.random.default_rng(0)
    return [
        np.resize([2, 3], it.shape).astype(it.dtype)
        if position in network.graphs.outline.shape_inputs(0)
        else random_array(rng, it.shape, it.dtype)
        for position, it in enumerate(main.tensors[index] for index in main.inputs)
    ]


def _kernels(network, context):
    """Plan every graph. Gives the main one's kernels, unless it is too large to run."""
    graphs = dict(network.graphs.stored)
    shapes = network.graphs.module.functions[0].stored_shapes
    if network.graphs.outline.shape_inputs(0) and all(np.prod(shape, dtype=float) < 1000 for shape in shapes):
        known = {
            position: _inputs(network)[position].ravel().tolist()
            for position in network.graphs.outline.shape_inputs(0)
        }
        if isinstance(
            graph := network.graphs.infer(network.graphs.outline.functions[0].whole, shapes, known), Graph
        ):
            graphs[0] = graph
    plans = {index: select_kernels(optimize(graph), selector_of(context)) for index, graph in graphs.items()}
    state_bytes = sum(state.type.nbytes for state in network.graphs.outline.variables.values())
    if 0 not in plans or plan_of(plans[0]).activation_bytes + state_bytes > _LARGEST_RUN_BYTES:
        return None
    return {step.action.kernel for step in plans[0].steps if isinstance(step.action, Launch)}


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def with_damaged_bytes(original, rng):
    content = bytearray(original)
    if rng.random() < 0.05:
        return bytes(content[: rng.integers(len(content))])
    for _ in range(rng.integers(1, 4)):
        at = int(rng.integers(len(content) - 4))
        if rng.random() < 0.5:
            content[at] ^= 1 << int(rng.integers(8))
        else:
            struct.pack_into("<i", content, at // 4 * 4, pick(rng, NUMBERS))
    return bytes(content)


def damaged_list(numbers, rng, choices=NUMBERS):
    """With one entry replaced, dropped or added."""
    numbers, at = list(numbers), int(rng.integers(len(numbers) + 1))
    numbers[at : at + int(rng.random() < 0.8)] = [pick(rng, choices)] * int(rng.random() < 0.8)
    return numbers


def _damage_tensor(model, rng):
    tensor = pick(rng, pick(rng, model.model.subgraphs).tensors)
    match rng.integers(5):
        case 0 | 1:
            tensor.shape, tensor.shapeSignature = damaged_list(tensor.shape, rng), None
            if (
                tensor.buffer
                and min(tensor.shape, default=0) >= 0
                and np.prod(tensor.shape, dtype=float) < 1e4
            ):
                size = int(np.prod(tensor.shape)) * (1 if tensor.type == model.schema.TensorType.INT8 else 4)
                buffer = model.model.buffers[tensor.buffer]
                buffer.data = np.resize(buffer.data, size)
        case 2:
            tensor.type = int(rng.integers(18))
        case 3 if tensor.quantization is not None:
            tensor.quantization.scale = damaged_list(tensor.quantization.scale, rng, SCALES)
        case _ if tensor.quantization is not None:
            tensor.quantization.zeroPoint = damaged_list(tensor.quantization.zeroPoint, rng)
        case _:
            tensor.isVariable = True


def _damage_constant(model, rng):
    buffer = pick(rng, model.model.buffers)
    if buffer.data is not None and (words := len(buffer.data) // 4):
        buffer.data = np.array(buffer.data)
        struct.pack_into("<i", buffer.data, 4 * int(rng.integers(words)), pick(rng, NUMBERS))


def _damage_operator(model, rng):
    subgraph = pick(rng, model.model.subgraphs)
    operator, tensors = pick(rng, subgraph.operators), range(-1, len(subgraph.tensors))
    match rng.integers(6):
        case 0 | 1:
            operator.inputs = damaged_list(operator.inputs, rng, tensors)
        case 2:
            operator.outputs = damaged_list(operator.outputs, rng, tensors)
        case 3:
            subgraph.outputs = damaged_list(subgraph.outputs, rng, tensors)
        case _:  # Brings every operator that there is before operands meant for another.
            other = model.op(pick(rng, sorted(READERS)), [], [])
            model.table.operators.remove(other)
            operator.opcodeIndex = other.opcodeIndex


def _damage_option(model, rng):
    options = pick(rng, pick(rng, model.model.subgraphs).operators).builtinOptions
    if options and (fields := [name for name, it in vars(options).items() if type(it) in (int, float, bool)]):
        name = pick(rng, fields)
        before = getattr(options, name)
        setattr(options, name, pick(rng, {int: NUMBERS, float: SCALES, bool: (False, True)}[type(before)]))
        try:
            model.build()
        except TypeError:  # The field is a byte.
            setattr(options, name, int(rng.integers(8)))
