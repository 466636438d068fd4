"""Many independent one-operator cases in one model, since one program builds far faster than many."""

import numpy as np

import clbackend as clb
from clbackend import tolerance
from tests.support.builder import ModelBuilder
from tests.support.reference import assert_matches, random_array, run_reference


class Cases(ModelBuilder):
    def __init__(self, format="tflite", seed=0):
        super().__init__(format)
        self.rng = np.random.default_rng(seed)
        self.arrays = []
        self.descriptions = []
        self.tolerances = {}  # By the output's position.

    def given(self, array, quant=None):
        """A model input with these contents."""
        self.arrays.append(np.asarray(array))
        return self.input(self.arrays[-1].shape, self.arrays[-1].dtype, quant)

    def random(self, shape, dtype, quant=None):
        return self.given(random_array(self.rng, shape, dtype), quant)

    def add(self, name, inputs, dtype, quant=None, *, count=1, **options):
        """An operator whose `count` outputs are model outputs. Their shapes are left to be inferred."""
        outputs = [self.tensor((), dtype, quant) for _ in range(count)]
        self.op(name, inputs, outputs, **options)
        self.tolerances[len(self.descriptions)] = tolerance.of_operator(name)
        self.output(*outputs)
        description = f"case {len(self.descriptions)}: {name} {np.dtype(dtype)} {options}"
        self.descriptions += [description] * count
        return outputs[0] if count == 1 else outputs

    def check(self, context, expected=None):
        """Compare every output with the reference's, or with `expected`."""
        content = self.build()
        expected = run_reference(content, self.arrays) if expected is None else expected
        actual = clb.load(content, context=context)(*self.arrays)
        assert len(actual) == len(expected) > 0
        for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
            label = self.descriptions[index] if index < len(self.descriptions) else ""
            assert_matches(ours, theirs, label, self.tolerances.get(index, tolerance.GENERAL))
