"""Readers of .tflite and .circle files. Nothing here knows a device."""
