"""Compiled models on a device, and the calls that run them."""
