"""Cases of the three-dimensional convolutions."""

import numpy as np

from tests.support.cases import Cases


def convolve_volume(cases, x, weights_shape, stride, padding, dilation=(1, 1, 1), *, shape=None, **choices):
    """Transposed if given the tensor with the output's `shape`. Choices: bias, constant, activation."""
    add = cases.constant if choices.get("constant", True) else cases.given
    inputs = [add(cases.rng.standard_normal(weights_shape, "f"))]
    inputs = [x, *inputs] if shape is None else [shape, *inputs, x]
    if choices.get("bias", True):
        inputs.append(add(cases.rng.standard_normal(weights_shape[4 if shape is None else 3], "f")))
    options = {f"stride_{axis}": it for axis, it in zip("dhw", stride, strict=True)}
    options |= {f"dilation_{axis}_factor": it for axis, it in zip("dhw", dilation, strict=True)}
    options |= {"padding": padding, "fused_activation_function": choices.get("activation", "NONE")}
    cases.add("CONV_3D", inputs, np.float32, **options)
    if shape is not None:  # It has no table of options in its own name.
        cases.table.operators[-1].opcodeIndex = cases._opcode_index("CONV_3D_TRANSPOSE")


class VolumeCases(Cases):
    def forward(self, size, taps, *window, channels=3, filters=5, **choices):
        x = self.random((2, *size, channels), np.float32)
        convolve_volume(self, x, (*taps, channels, filters), *window, **choices)

    def transposed(self, size, taps, stride, padding, dilation=(1, 1, 1), channels=3, filters=5, **choices):
        """`size` is the output's."""
        reach = (np.array(taps) - 1) * dilation * (padding == "VALID")
        x = self.random((2, *-((reach - size) // stride), channels), np.float32)
        shape = self.constant([2, *size, filters])
        convolve_volume(
            self, x, (*taps, filters, channels), stride, padding, dilation, shape=shape, **choices
        )
