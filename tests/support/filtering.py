"""Making convolution and depthwise tasks directly."""

FIELDS = (
    "x",
    "weights",
    "batch",
    "rows",
    "columns",
    "filters",
    "accumulator",
    "x_zero",
    "weights_zero",
    "depth",
)


def filtering(kind, y, epilogue, *fields, **options):
    return kind(y, epilogue, **dict(zip(FIELDS, fields, strict=False)), **options)
