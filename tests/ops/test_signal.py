"""Fourier transforms, complex parts, audio features, and LiteRT's other custom operators."""

import numpy as np
import pytest

import clbackend as clb
from clbackend import tolerance
from clbackend.api.network import Network
from clbackend.importers.reader import read_model
from clbackend.ir.values import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64
from clbackend.verification import Verifier
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.control_flow import put
from tests.support.reference import assert_matches, random_array, run_reference

MEL = {
    "lower_frequency_limit": 20,
    "upper_frequency_limit": 4000,
    "filterbank_channel_count": 40,
    "dct_coefficient_count": 13,
}


def spectrogram(cases, x, window_size, stride, magnitude_squared=True):
    options = {"window_size": window_size, "stride": stride, "magnitude_squared": magnitude_squared}
    return cases.add("AudioSpectrogram", [x], FLOAT32, custom_options=options)


def rotation(cases, shape, size):
    options = {"hadamard_size": size, "random_binary_vector": [1] * size}
    y = cases.add("aeq.hadamard_rotation", [cases.random(shape, FLOAT32)], FLOAT32, custom_options=options)
    cases.table.tensors[y].shape = list(shape)  # LiteRT does not infer it.


@pytest.mark.parametrize("target", ["cpu", "mali"])
def test_transforms_crop_and_pad(target):
    cases = Cases()
    for shape, lengths in [
        ((3, 1, 400), (1, 512)),
        ((2, 2, 5, 9), (8, 8)),
        ((20, 3), (16, 4)),
        ((64, 2), (64, 2)),
        ((1, 4096), (1, 4096)),
    ]:
        cases.add("RFFT2D", [cases.random(shape, FLOAT32), cases.constant(lengths)], COMPLEX64)
    cases.check(context_for(target))


@pytest.mark.parametrize("lengths", [(1, 1), (4, 1), (2, 32)])
def test_the_eager_transform_is_numpy_s(lengths):
    x = random_array(np.random.default_rng(0), (2, 3, 20), FLOAT32)
    expected = np.fft.rfft2(x.astype(FLOAT64), lengths).astype(COMPLEX64)
    assert_matches(clb.rfft2d(x, lengths).numpy(), expected, tolerance=tolerance.SPECTRUM)


def test_only_a_spectrum_s_tolerance_covers_complex_numbers():
    expected = np.complex64([1 + 2j, -3j])
    assert tolerance.mismatch(expected + 1e-5j, expected)
    assert not tolerance.mismatch(expected + 1e-5j, expected, tolerance.SPECTRUM)
    assert tolerance.mismatch(expected + 1e-2j, expected, tolerance.SPECTRUM)


@pytest.mark.parametrize(
    ("dtype", "part", "huge"), [(COMPLEX64, FLOAT32, 1e30), (COMPLEX128, FLOAT64, 1e300)]
)
def test_complex_parts(dtype, part, huge):
    cases = Cases()
    parts = [0, -3, 4, huge, 1 / huge, -np.inf, np.nan, *cases.rng.standard_normal(4)]
    x = np.array([complex(a, b) for a in parts for b in parts], dtype)
    for name in ("REAL", "IMAG", "COMPLEX_ABS"):
        cases.add(name, [cases.given(x)], part)
    cases.check(context_for("cpu"))
    for function, expected in ((clb.real, x.real), (clb.imag, x.imag), (clb.complex_abs, np.abs(x))):
        np.testing.assert_allclose(function(x).numpy(), expected, 2 * np.finfo(part).eps)


@pytest.mark.parametrize("target", ["cpu", "mali"])
def test_audio_features(target):
    cases = Cases()
    squares = spectrogram(cases, cases.random((2000, 1), FLOAT32), 480, 160)
    spectrogram(cases, cases.random((100, 2), FLOAT32), 16, 23, magnitude_squared=False)
    spectrogram(cases, cases.random((10, 1), FLOAT32), 16, 1)
    for options in (MEL, MEL | {"upper_frequency_limit": 8000, "filterbank_channel_count": 13}):
        cases.add("Mfcc", [squares, cases.constant([16000])], FLOAT32, custom_options=options)
    then_silence = cases.given(np.float32([[cases.rng.random(257), np.zeros(257)]]))
    cases.add("Mfcc", [then_silence, cases.given(np.int32(22050))], FLOAT32, custom_options=MEL)
    cases.check(context_for(target))


def test_eager_audio_features():
    cases = Cases()
    squares = spectrogram(cases, cases.random((2000, 1), FLOAT32), 480, 160)
    cases.add("Mfcc", [squares, cases.constant(16000)], FLOAT32, custom_options=MEL)
    ours = clb.audio_spectrogram(*cases.arrays, 480, 160, magnitude_squared=True)
    assert_matches(clb.mfcc(ours, 16000).numpy(), run_reference(cases.build(), cases.arrays)[1])


def test_lengths_may_be_free():
    cases = Cases()
    x = cases.input((40, 1), FLOAT32, signature=(-1, 1))
    frames = spectrogram(cases, x, 16, 5)
    cases.add("RFFT2D", [frames, cases.constant([4, 8])], COMPLEX64)
    content = cases.build()
    model = clb.load(content, context=context_for("cpu"))
    for samples in (40, 16, 31, 90):
        x = random_array(cases.rng, (samples, 1), FLOAT32)
        for pair in zip(model(x), run_reference(content, [x]), strict=True):
            assert_matches(*pair, tolerance=tolerance.SPECTRUM)


def test_verify_allows_for_rounding_in_a_spectrum():
    cases = Cases()
    spectrum = put(cases, "RFFT2D", cases.random((3, 1, 64), FLOAT32), [1, 64], dtype=COMPLEX64)
    cases.add("COMPLEX_ABS", [cases.add("RESHAPE", [spectrum, cases.constant([3, 33])], COMPLEX64)], FLOAT32)
    verifier = Verifier(Network(read_model(cases.build())), context_for("cpu"))
    report = verifier.compare(cases.arrays)
    verifier.close()
    assert report.tensors == 3 and not report.differences and not report.is_isolated


@pytest.mark.parametrize("target", ["cpu", "mali"])
def test_hadamard_rotations(target):
    cases = Cases()
    for shape, size in (((3, 256), 128), ((2, 3, 12), 4), ((2, 3), 1)):
        rotation(cases, shape, size)
    cases.check(context_for(target))


def test_a_rotation_is_its_own_inverse():
    x = random_array(np.random.default_rng(0), (2, 2, 3, 16), FLOAT32)
    once = clb.hadamard_rotation(x, 8)
    assert_matches(once.numpy()[..., 0], x[..., :8].sum(-1) / np.float32(8**0.5))
    assert_matches(clb.hadamard_rotation(once, 8).numpy(), x)


def test_numeric_verify_gives_differences():
    cases = Cases()
    options = {"tolerance": 5.0, "log_if_failed": False}
    for dtype, quant in (("i1", clb.Quant(0.03, -5)), ("u1", clb.Quant(0.1, 99)), ("f2", None)):
        inputs = [cases.random((3, 7), dtype, quant), cases.random((3, 7), FLOAT32)]
        cases.add("NumericVerify", inputs, FLOAT32, custom_options=options)
    cases.check(context_for("cpu"))


def test_numeric_verify_fails_past_its_tolerance():
    cases = Cases()
    inputs = [cases.given(np.int8([0, 4]), clb.Quant(0.5)), cases.given(np.float32([-1, 3]))]
    cases.add("NumericVerify", inputs, FLOAT32, custom_options={"tolerance": 2.0, "log_if_failed": True})
    cases.check(context_for("cpu"))
    astray = [cases.arrays[0], np.float32([0, 3.1])]
    with pytest.raises(RuntimeError, match="Mismatch"):
        run_reference(cases.build(), astray)
    with pytest.raises(clb.ShapeError, match="more than 2 steps"):
        clb.load(cases.build(), context=context_for("cpu"))(*astray)


@pytest.mark.parametrize(
    ("function", "shape", "arguments", "message"),
    [
        (clb.rfft2d, (4, 4), [(4, 6)], "two powers of two"),
        (clb.rfft2d, (4, 4), [4], "two powers of two"),
        (clb.rfft2d, (4,), [(1, 4)], "at least 2 axes"),
        (clb.rfft2d, (4, 4), [(2**20, 2**20)], "32-bit indices"),
        (clb.real, (4,), [], "the input is float32"),
        (clb.hadamard_rotation, (12,), [8], "divides the last axis"),
        (clb.hadamard_rotation, (12,), [0], "power of two"),
        (clb.audio_spectrogram, (9, 1), [4, 0], "stride 0"),
        (clb.audio_spectrogram, (9,), [4, 1], "rank 2"),
        (clb.mfcc, (1, 1, 257), [4000], "half the sample rate"),
        (clb.mfcc, (1, 1, 1), [16000], "at least 2 bins"),
    ],
)
def test_refusals(function, shape, arguments, message):
    with pytest.raises(clb.Error, match=message):
        function(np.zeros(shape, FLOAT32), *arguments)
