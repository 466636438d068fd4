"""Cases of the recurrent operators, with their many optional operands."""

import numpy as np

import clbackend as clb
from tests.support.reference import assert_matches, invoke, random_array, reference_interpreter
from tests.support.weighted import WeightedCases


class RecurrentCases(WeightedCases):
    def parameter(self, shape, dtype, span):
        if dtype == np.int16:
            return self.constant(random_array(self.rng, shape, dtype), clb.Quant(span / 2**15))
        if dtype == np.int32:
            return self.constant(self.rng.integers(-5000, 5000, shape, np.int32), clb.Quant(1))
        return self.weights(shape, dtype, span)[0]

    def rnn(self, name, weights_type, x_shape, sequences, units, **options):
        shapes = (units, x_shape[-1]), (units, units)
        inputs = [self.random(x_shape, np.float32), *(self.parameter(it, weights_type, 0.3) for it in shapes)]
        inputs += [self.parameter((units,), np.float32, 1), self.variable((sequences, units), np.float32)]
        self.add(name, inputs, np.float32, **options)

    def lstm(self, name, kind, x_shape, cells, *features, outputs=None, cell_exponent=-11, **options):
        """Features are "cifg", "peephole", "norm" and "projection_bias"; `outputs` adds a projection."""
        is_integer = kind == "integer"
        x_type, bias_type, wide = (np.int8, np.int32, np.int16) if is_integer else (np.float32,) * 3
        weights_type = np.float32 if kind == "float" else np.int8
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
        if is_integer:
            quants = [
                *(clb.Quant(it) for it in (3e-4, 4e-4, 5e-4, 6e-4)),
                self.quant(x_type, 0.5) if outputs else y_quant,
            ]
            options["intermediates"] = [self.tensor((0,), np.int8, it) for it in quants]
        self.add(name, inputs, x_type, y_quant, **{"fused_activation_function": "TANH"} | options)

    def check_stream(self, context):
        """Three calls in a row, so that a state that is lost or misplaced shows."""
        content = self.build()
        reference, model = reference_interpreter(content), clb.load(content, context=context)
        for _ in range(3):
            arrays = [random_array(self.rng, it.shape, it.dtype) for it in self.arrays]
            for ours, theirs, label in zip(
                model(*arrays), invoke(reference, arrays), self.descriptions, strict=True
            ):
                assert_matches(ours, theirs, label)
