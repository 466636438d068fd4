"""Every variant of every target, on the default device."""

import re

import pytest

import clbackend as clb
from clbackend.runtime.render import TEMPLATES
from tests.drivers.trials import PROFILES, check_profile, registered_variants, trials_of


def all_trials():
    return [it for profile in PROFILES for it in trials_of(clb.default_context().device, profile)]


def has_kernel_body(template):
    """Other files only hold defs."""
    return bool(re.sub(r"(?s)<%def.*?</%def>|<%!.*?%>|##[^\n]*", "", template.read_text()).strip())


def test_the_corpus_reaches_every_variant():
    reached = {(choice.family, choice.variant) for it in all_trials() for choice in it.choices}
    # These hand their work to others.
    reached |= {("matmul", "constant_weights"), ("attention", "apart"), ("gated", "apart")}
    # Only NVIDIA's GPUs have the instruction. test_matrices.py runs these with an imitation.
    reached |= {(family, "matrix_tiles") for family in ("convolution", "gated", "blockwise")}
    # Its results are coarser than the reference's. tests/kernels/test_float_pairs.py runs it.
    reached |= {("convolution", "float_pairs")}
    assert registered_variants() - reached == set(), "add a case to tests/drivers/corpus/"


def test_the_corpus_reaches_every_template():
    # The kernels in lib/ are the runtime's own: the relay and the self-test.
    files = filter(has_kernel_body, set(TEMPLATES.rglob("*.cl.mako")) - set(TEMPLATES.glob("lib/*")))
    templates = {file.relative_to(TEMPLATES).as_posix().removesuffix(".cl.mako") for file in files}
    reached = {kernel.template for it in all_trials() for kernel in it.kernels}
    assert templates == reached, "add a case to tests/drivers/corpus/"


@pytest.mark.parametrize("profile", PROFILES)
def test_every_variant_agrees_with_the_reference(profile):
    device = clb.default_context().device
    if device.needs_pocl_guards and PROFILES[profile]["name"] == "gpu":
        pytest.skip("PoCL takes minutes over barriers; test_other_drivers.py runs these on other drivers")
    check_profile(device, profile)
