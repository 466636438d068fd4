import numpy as np
import pytest

from clbackend.fixedpoint import multiply_by_quantized_multiplier, quantize_multiplier
from clbackend.ops.helpers.float_form import float_form


@pytest.mark.parametrize(("low", "high"), [(0, 255), (-131, 124), (-255, 0), (3, 40)])
def test_a_form_that_is_offered_is_exact_on_every_input(low, high):
    reals = np.exp(np.random.default_rng(0).uniform(np.log(2e-4), 0, 60)).tolist()
    forms = {real: float_form(real, low, high) for real in [*reals, 0.5, 0.25, 0.75, 0.1]}
    assert sum(form is not None for form in forms.values()) > 30
    for real, form in forms.items():
        if form is not None:
            x = np.append(np.arange(-int(260 / real), int(260 / real)), [-(2**31), 2**31 - 1])
            factor, nudge = form
            ours = np.trunc(x.astype(np.float32) * factor + np.where((x < 0) & (low < 0), -nudge, nudge))
            exact = multiply_by_quantized_multiplier(x, *quantize_multiplier(real))
            np.testing.assert_array_equal(ours.clip(low, high), exact.clip(low, high), str(real))


@pytest.mark.parametrize("real", [1.0, 3.7, 1e-7])
def test_factors_beyond_its_reach_get_none(real):
    assert float_form(real, -128, 127) is None
