"""Why a board's GPU is not among the OpenCL devices."""

from __future__ import annotations


def why_no_gpu() -> str:
    """One clause with the likeliest cause and its fix."""
    return "no OpenCL driver lists a GPU"
