## Shortens rows without changing their extremes: each work-item keeps the two of `span` elements.
const int start = item % parts * span;
const float2 found = ${fn.hybrid.extremes()}(x + item / parts * length + start, min(span, length - start));
y[2 * item] = found.x;
y[2 * item + 1] = found.y;
