"""The importer of .tflite and .circle files."""
