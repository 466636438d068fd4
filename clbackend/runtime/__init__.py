"""Devices, memory and programs. The only package that imports pyopencl, and it knows no operator."""
