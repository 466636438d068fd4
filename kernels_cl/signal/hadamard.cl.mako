## One pass of the Walsh-Hadamard transform: `radix` transforms of `span` elements become one.
const int k = item & (span - 1), start = (item - k) * ${radix} + k;
% for r in range(radix):
float v${r} = x[start + ${r} * span];
% endfor
% for gap in (it for it in (1, 2, 4) if it < radix):
    % for r in (it for it in range(radix) if not it & gap):
{
    const float other = v${r + gap};
    v${r + gap} = v${r} - other;
    v${r} += other;
}
    % endfor
% endfor
% for r in range(radix):
y[start + ${r} * span] = v${r} * factor;
% endfor
