"""Families that combine elements one after another, so that float results never depend on the device."""
