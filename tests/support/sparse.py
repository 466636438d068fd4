"""Sparse constants for test models."""

import numpy as np


def pruned(rng, shape, dtype, blocks):
    """Small integers, with about half of the blocks zero. `blocks` maps an axis to their length along it."""
    kept = rng.random([length // blocks.get(axis, 1) for axis, length in enumerate(shape)]) < 0.5
    for axis, length in blocks.items():
        kept = kept.repeat(length, axis)
    return (rng.integers(-9, 10, shape) * kept).astype(dtype)


def sparse_constant(
    model, array, quant=None, *, blocks=None, order=None, compressed=(1,), vector="Int32Vector"
):
    """Add `array` to a model. The levels at the places `compressed` of `order` leave out zeros."""
    blocks, schema = blocks or {}, model.schema
    tree = array
    for axis, length in blocks.items():
        split = tree.reshape(*tree.shape[:axis], -1, length, *tree.shape[axis + 1 :])
        tree = np.moveaxis(split, axis + 1, -1)
    sparsity = schema.SparsityParametersT()
    sparsity.traversalOrder, sparsity.blockMap = list(order or range(tree.ndim)), list(blocks)
    sparsity.dimMetadata = [schema.DimensionMetadataT() for _ in range(tree.ndim)]
    nodes = tree.transpose(sparsity.traversalOrder)[None]
    for place, level in enumerate(sparsity.dimMetadata):
        kept = np.ones(nodes.shape[:2], bool)
        if place in compressed:
            kept = (nodes != 0).any(tuple(range(2, nodes.ndim)))
            level.format = schema.DimensionType.SPARSE_CSR
            level.arraySegmentsType = level.arrayIndicesType = getattr(schema.SparseIndexVector, vector)
            level.arraySegments, level.arrayIndices = (getattr(schema, f"{vector}T")() for _ in range(2))
            level.arraySegments.values = [0, *kept.sum(1).cumsum().tolist()]
            level.arrayIndices.values = kept.nonzero()[1].tolist()
        else:
            level.denseSize = nodes.shape[1]
        nodes = nodes[kept]
    index = model.constant(nodes)
    described = model.table.tensors[model.tensor(array.shape, array.dtype, quant)]
    described.buffer, described.sparsity = model.table.tensors[index].buffer, sparsity
    return index + 1
