"""Fourier transforms, and the audio features that build on them."""
