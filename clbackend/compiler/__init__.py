"""From a module's function to a recipe of launches. Needs no device."""
