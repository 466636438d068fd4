"""The arithmetic of the LSTM's 8x8->8 form in NumPy, for where the reference reads astray."""

import numpy as np

from clbackend.fixedpoint import multiply_by_quantized_multiplier, quantize_multiplier, round_half_away

F = np.float32


def narrow_step(operands, quants):
    """The next output and cell, from tensors for the schema's 24 inputs and the 12 intermediates' Quants."""
    x, state, cell = operands[0], operands[18], operands[19]

    def gate(index):
        """Before its activation, as reals."""
        whole, of_input, of_state = quants[3 * index : 3 * index + 3]
        total = _share(x, operands[1 + index], of_input, whole)
        total += _share(state, operands[5 + index], of_state, whole)
        return _normalized(total.clip(-32768, 32767), operands[20 + index], operands[12 + index]) / 2**12

    forget, update, output = _sigmoid(gate(1)), _tanh(gate(2)), _sigmoid(gate(3))
    kept = (_times(forget, cell.numpy()) + _times(32767 - forget, update)).clip(-32768, 32767)
    hidden = _times(output, _tanh(kept / 2**15))

    projection, bias = operands[16:18]
    multiplier, shift = quantize_multiplier(F(projection.quant.scale) * F(2**-15) / F(state.quant.scale))
    product = (hidden @ projection.numpy().T + bias.numpy()) * ((multiplier + 2**15) >> 16)
    y = np.floor(product / 2 ** (15 - shift) + 0.5) + state.quant.zero_point
    return y.clip(-128, 127).astype(np.int8), kept.astype(np.int16)


def _scaled(integers, real):
    return multiply_by_quantized_multiplier(integers, *quantize_multiplier(real)).astype(np.int64)


def _share(x, weights, product, whole):
    """A matrix product, rounded to the 8 bits of `product` and then brought to the scale of `whole`."""
    sums = (x.numpy().astype(np.int64) - x.quant.zero_point) @ weights.numpy().T
    codes = _scaled(sums, F(weights.quant.scale) * F(x.quant.scale) / F(product.scale)) + product.zero_point
    return _scaled(codes.clip(-128, 127) - product.zero_point, F(product.scale) / F(whole.scale))


def _normalized(sums, weights, bias):
    """In float32, with each row added up in order. The result has 12 fractional bits."""
    x, scale = sums.astype(F), F(weights.quant.scale)
    mean, power = (np.cumsum(it, 1)[:, -1:] / F(x.shape[1]) for it in (x, x * x))
    standard = (x - mean) * (1 / np.sqrt(power - mean * mean))
    reals = standard * weights.numpy().astype(F) * scale + bias.numpy().astype(F) * (scale / F(2**10))
    return round_half_away(reals.astype(np.float64) * 2**12).clip(-32768, 32767)


def _sigmoid(x):
    return _truncated(1 / (1 + np.exp(-x).astype(F)))


def _tanh(x):
    return _truncated(np.tanh(x).astype(F))


def _truncated(reals):
    return (reals * 2**15).astype(np.int64).clip(-32768, 32767)


def _times(a, b):
    """Of numbers with 15 fractional bits."""
    return round_half_away(a * b / 2**15).astype(np.int64)
