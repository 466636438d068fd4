"""Norms become one task however they are spelt, and only where they are norms of rows."""

import numpy as np
import pytest

from clbackend.kernels.reduction import Norm
from tests.compiler.test_passes import Net


class Norms(Net):
    def mean(self, x):
        return self.then("MEAN", x, [-1], keep_dims=True)

    def gain(self, squares):
        return self.then("RSQRT", self.then("ADD", self.mean(squares), np.float32(1e-3)))

    def layer_norm(self, x, length):
        """With its deviations stored, as exports before opset 17 have it."""
        deviations = self.then("SUB", x, self.mean(x))
        unit = self.then("MUL", deviations, self.gain(self.then("MUL", deviations, deviations)))
        return self.then("ADD", self.then("MUL", unit, self.image(length)), self.image(length))

    def rms_norm(self, x):
        return self.then("MUL", x, self.gain(self.then("MUL", x, x)))


def test_each_spelling_is_one_task(context):
    net = Norms("float32")
    work = net.work_for(
        net.layer_norm(net.then("ADD", net.image(2, 3, 77), net.image(2, 3, 77)), 77),
        net.layer_norm(net.image(40, 40), 40),
        net.then("MUL", net.rms_norm(net.image(3, 1028)), net.image(3, 1)),
        net.then("L2_NORMALIZATION", net.image(1, 133)),
        context=context,
    )
    assert [len(it.statistics) for it in work] == [2, 2, 1, 1]


@pytest.mark.parametrize("case", ["wanted", "by column", "across rows", "broadcast"])
def test_it_holds_back(case):
    net = Norms("float32")
    x = net.image(40, 40)
    if case == "wanted":
        outputs = [mean := net.mean(x), net.then("SUB", x, mean)]
    elif case == "by column":  # Each row's mean is taken from the column of that number.
        outputs = [net.then("SUB", x, net.then("MEAN", x, [-1]))]
    elif case == "across rows":
        outputs = [net.then("SUB", x, net.then("MEAN", x, [0], keep_dims=True))]
    else:
        outputs = [net.then("SUB", net.image(3, 40, 40), net.mean(x))]
    assert not any(isinstance(it, Norm) for it in net.work_for(*outputs))
