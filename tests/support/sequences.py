"""Cases of the bidirectional layers, SVDF and GRU."""

import numpy as np

import clbackend as clb
from tests.support.recurrent import RecurrentCases


def numpy_gru(x, weights, recurrent, bias, recurrent_bias, state):
    outputs = []
    for step in x:
        ours = np.split(step @ weights.T + (0 if bias is None else bias), 3, axis=1)
        theirs = np.split(state @ recurrent.T + (0 if bias is None else recurrent_bias), 3, axis=1)
        update, reset = (1 / (1 + np.exp(-ours[it] - theirs[it])) for it in (0, 1))
        state = update * state + (1 - update) * np.tanh(ours[2] + reset * theirs[2])
        outputs.append(state)
    return np.array(outputs)


class SequenceCases(RecurrentCases):
    """`aux` is None, "weighted" or "alone", which is an auxiliary input without weights."""

    def bidirectional_rnn(self, weights_type, x_shape, units=(7, 19), aux=None, **options):
        sequences, depth = x_shape[1 if options.get("time_major") else 0], x_shape[-1]
        inputs = [self.random(x_shape, np.float32)]
        for it in units:
            inputs += [self.parameter(shape, weights_type, 0.3) for shape in ((it, depth), (it, it))]
            inputs += [self.parameter((it,), np.float32, 1), self.variable((sequences, it), np.float32)]
        inputs.append(aux and self.random(x_shape, np.float32))
        inputs += [
            self.parameter((it, depth), weights_type, 0.3) if aux == "weighted" else None for it in units
        ]
        self._both_ways("BIDIRECTIONAL_SEQUENCE_RNN", inputs, options)

    def bidirectional_lstm(
        self, weights_type, x_shape, *features, cells=6, outputs=None, aux=None, **options
    ):
        """Features are "cifg" and "peephole". `outputs` adds a projection."""
        sequences, depth, width = x_shape[1 if options["time_major"] else 0], x_shape[-1], outputs or cells

        def per_gate(shape, dtype, count=4, wanted=True):
            skipped = int("cifg" in features) if wanted else count
            return [None] * skipped + [self.parameter(shape, dtype, 0.5) for _ in range(count - skipped)]

        inputs = [self.random(x_shape, np.float32)]
        for _ in range(2):
            inputs += per_gate((cells, depth), weights_type) + per_gate((cells, width), weights_type)
            inputs += per_gate((cells,), weights_type, 3, "peephole" in features) + per_gate(
                (cells,), np.float32
            )
            inputs.append(outputs and self.parameter((outputs, cells), weights_type, 0.3))
            inputs.append(outputs and self.parameter((outputs,), np.float32, 0.2))
        inputs += [self.variable((sequences, it), np.float32) for it in (width, cells) * 2]
        inputs.append(aux and self.random(x_shape, np.float32))
        for _ in range(2):
            inputs += per_gate((cells, depth), weights_type, wanted=aux == "weighted")
        self._both_ways("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, options)

    def _both_ways(self, name, inputs, options):
        count = 1 if options.get("merge_outputs") else 2
        self.add(name, inputs, np.float32, count=count, **{"fused_activation_function": "TANH"} | options)

    def svdf(self, weights_type, x_shape, units, rank, memory, bias=True, **options):
        filters = units * rank
        inputs = [
            self.random(x_shape, np.float32),
            *(self.parameter((filters, it), weights_type, 0.5) for it in (x_shape[1], memory)),
            self.parameter((units,), np.float32, 1) if bias else None,
            self.variable((x_shape[0], filters * memory), np.float32),
        ]
        self.add("SVDF", inputs, np.float32, rank=rank, **options)

    def integer_svdf(self, x_shape, units, rank, memory, bias=True):
        """The state is an output too, since it has more bits than the result."""
        filters, span = units * rank, np.sqrt(x_shape[1])
        time_weights = self.rng.integers(-512, 513, (filters, memory), np.int16)
        inputs = [
            self.random(x_shape, np.int8, self.quant(np.int8, 1)),
            self.parameter((filters, x_shape[1]), np.int8, 1),
            self.constant(time_weights, clb.Quant(self.rng.uniform(0.5, 1.5) / 512)),
            self.constant(self.rng.integers(-(10**7), 10**7, units, np.int32), clb.Quant(1))
            if bias
            else None,
            self.variable((x_shape[0], filters * memory), np.int16, self.quant(np.int16, span / 2)),
        ]
        self.add(
            "SVDF", inputs, np.int8, self.quant(np.int8, span), rank=rank, fused_activation_function="RELU"
        )
        self.output(inputs[-1])
        self.descriptions.append("its state")

    def gru(self, x_shape, units, bias=True, **options):
        """For a circle model. Returns the operands in the eager function's order."""
        shapes = (3 * units, x_shape[-1]), (3 * units, units), 3 * units, 3 * units, (x_shape[1], units)
        x, *arrays = (self.rng.standard_normal(it, "f") / 2 for it in (x_shape, *shapes))
        arrays[2:4] = arrays[2:4] if bias else (None, None)
        rest = [None if arrays[it] is None else self.constant(arrays[it]) for it in (0, 2, 1, 3, 4)]
        self.add("GRU", [self.given(x), *rest], np.float32, **options)
        return x, *arrays
