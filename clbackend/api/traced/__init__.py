"""`clb.compile`: a Python function of eager calls and models, as one module."""
