"""The STABLEHLO operators that LiteRT runs, other than control flow."""
