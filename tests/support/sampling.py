"""Operators that draw random numbers."""


def draw(graph, name, inputs, dtype, seed, seed2):
    """Returns the output. The three operators share a table of options, which is named after none."""
    y = graph.tensor((), dtype)
    operator = graph.op(name, inputs, [y])
    operator.builtinOptionsType = graph.schema.BuiltinOptions.RandomOptions
    operator.builtinOptions = graph.schema.RandomOptionsT()
    operator.builtinOptions.seed, operator.builtinOptions.seed2 = seed, seed2
    return y
