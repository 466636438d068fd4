"""What a model is, apart from any file format or device."""
