"""The kernel families, and the vocabulary in which operators describe work to them. Needs no device."""
