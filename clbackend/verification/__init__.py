"""Comparing a model's results with its format's reference. Only here is that imported, and only when used."""

from clbackend.verification.inputs import random_inputs
from clbackend.verification.verifier import Difference, Report, Verifier

__all__ = ["Difference", "Report", "Verifier", "random_inputs"]
