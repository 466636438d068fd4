"""Cases of the recurrent operators, with their many optional operands."""

import numpy as np

import clbackend as clb
from tests.support.reference import assert_matches, invoke, random_array, reference_interpreter
from tests.support.weighted import WeightedCases

_WEIGHT_TYPES = {"float": np.float32, "legacy": np.uint8}
BASIC_QUANTS = clb.Quant(2.0**-7, 128), clb.Quant(2.0**-11)  # Of the output and of the cell.


class RecurrentCases(WeightedCases):
    def parameter(self, shape, dtype, span):
        if dtype == np.int16:
            return self.constant(random_array(self.rng, shape, dtype), clb.Quant(span / 2**15))
        if dtype == np.int32:
            return self.constant(self.rng.integers(-5000, 5000, shape, np.int32), clb.Quant(1))
        if dtype == np.uint8:  # Signed bytes, under the name that the first hybrid models gave them.
            signed = self.rng.integers(-127, 128, shape, np.int8)
            return self.constant(signed.view(dtype), clb.Quant(self.rng.uniform(0.5, 1.5) * span / 127))
        return self.weights(shape, dtype, span)[0]

    def rnn(self, name, weights_type, x_shape, sequences, units, **options):
        shapes = (units, x_shape[-1]), (units, units)
        inputs = [self.random(x_shape, np.float32), *(self.parameter(it, weights_type, 0.3) for it in shapes)]
        inputs += [self.parameter((units,), np.float32, 1), self.variable((sequences, units), np.float32)]
        self.add(name, inputs, np.float32, **options)

    def lstm(self, name, kind, x_shape, cells, *features, outputs=None, cell_exponent=-11, **options):
        """Kinds are "float", "hybrid", "legacy" (hybrid with uint8 weights), "integer" and "8x8->8".

        Features are "cifg", "peephole", "norm", "projection_bias", and the numbers of the gates whose
        recurrent weights are diagonal. `outputs` adds a projection.

        In the 8x8->8 form the reference loses the state's share of the output gate, so those weights are
        zeros without the feature "stateful_output_gate".
        """
        is_integer = kind in ("integer", "8x8->8")
        x_type, bias_type, wide = (np.int8, np.int32, np.int16) if is_integer else (np.float32,) * 3
        weights_type = _WEIGHT_TYPES.get(kind, np.int8)
        sequences = x_shape[1 if options.get("time_major") else 0]

        def per_gate(shape, dtype, span, count=4, wanted=True):
            skipped = count if not wanted else int("cifg" in features)
            return [None] * skipped + [self.parameter(shape, dtype, span) for _ in range(count - skipped)]

        y_quant, width = self.quant(x_type, 1), outputs or cells
        inputs = [
            self.random(x_shape, x_type, self.quant(x_type, 2)),
            *per_gate((cells, x_shape[-1]), weights_type, 0.7),
            *per_gate((cells, width), weights_type, 0.4),
            *per_gate((cells,), wide if is_integer else weights_type, 0.5, 3, "peephole" in features),
            *per_gate((cells,), bias_type, 0.5),
            outputs and self.parameter((outputs, cells), weights_type, 0.3),
            self.parameter((outputs,), bias_type, 0.2) if "projection_bias" in features else None,
            self.variable((sequences, width), x_type, y_quant),
            self.variable((sequences, cells), wide, clb.Quant(2.0**cell_exponent) if is_integer else None),
            *per_gate((cells,), wide, 1.3, wanted="norm" in features),
        ]
        if kind == "8x8->8" and "stateful_output_gate" not in features:
            inputs[8] = self.constant(np.zeros((cells, width), np.int8), clb.Quant(0.003))
        for gate in (it for it in features if isinstance(it, int)):
            inputs[5 + gate] = self.parameter((cells,), np.float32, 0.8)
        if is_integer:
            quants = [
                *(clb.Quant(it) for it in (3e-4, 4e-4, 5e-4, 6e-4)),
                self.quant(x_type, 0.5) if outputs else y_quant,
            ]
            if kind == "8x8->8":
                quants = [it for gate in quants[:4] for it in (gate, *(self.quant(x_type, 3) for _ in "xh"))]
            options["intermediates"] = [self.tensor((0,), np.int8, it) for it in quants]
        self.add(name, inputs, x_type, y_quant, **{"fused_activation_function": "TANH"} | options)

    def basic_lstm(self, dtype, batch, depth, cells, *, state_is_input=False):
        y_quant, cell_quant = BASIC_QUANTS if dtype == np.uint8 else (None, None)
        wide = np.int16 if y_quant else np.float32
        weights, quant = self.weights((4 * cells, depth + cells), dtype, 4 / np.sqrt(depth))
        biases = self.rng.standard_normal(4 * cells, "f")
        if quant:
            quant = clb.Quant(quant.scale * y_quant.scale)
            biases = (biases / quant.scale).astype(np.int32)
        hold = self.random if state_is_input else self.variable
        inputs = [self.random((batch, depth), dtype, y_quant), hold((batch, cells), dtype, y_quant), weights]
        inputs += [self.constant(biases, quant), hold((batch, cells), wide, cell_quant)]
        types = (dtype, y_quant), (wide, cell_quant), (dtype, y_quant), (wide, quant and clb.Quant(2.0**-12))
        outputs = [self.tensor((), *it) for it in types]
        self.op("LSTM", inputs, outputs, kernel_type="BASIC", fused_activation_function="TANH")
        self.output(*outputs)
        self.descriptions += [f"basic {np.dtype(dtype)} {it}" for it in ("y", "cell", "joined", "sums")]

    def check_stream(self, context, like=None, calls=3):
        """Several calls in a row, so that a state that is lost or misplaced shows.

        The reference runs these cases too, or those in `like`.
        """
        reference = reference_interpreter((like or self).build())
        model = clb.load(self.build(), context=context)
        for _ in range(calls):
            arrays = [random_array(self.rng, it.shape, it.dtype) for it in self.arrays]
            for ours, theirs, label in zip(
                model(*arrays), invoke(reference, arrays), self.descriptions, strict=True
            ):
                assert_matches(ours, theirs, label)
