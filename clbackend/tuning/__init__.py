"""Timing kernels, choosing the fastest, and the files that remember the choices."""
