## One pass of Stockham's FFT: `radix` transforms of `span` elements become one. A line has `parts * radix` elements.
<%!
    import cmath

    def mirrored(index, radix):
        """With its bits in reverse order."""
        return int(format(index, f"0{radix.bit_length() - 1}b")[::-1], 2)
%>\
<% times = fn.complex.times() %>\
% if "inner" not in dtypes:
const int inner = 1;
% endif
const int column = item % inner, group = item / inner;
const int part = group & (parts - 1), k = part & (span - 1);
const int line = (group - part) * ${radix} * inner + column;
float2 v0 = as_float2(x[line + part * inner]);
% for r in range(1, radix):
float2 v${mirrored(r, radix)} = ${times}(
    as_float2(x[line + (part + ${r} * parts) * inner]), as_float2(roots[${r} * k * root_step]));
% endfor
% for gap in (it for it in (1, 2, 4) if it < radix):
    % for r in (it for it in range(radix) if not it & gap):
<% root, other = cmath.exp(-1j * cmath.pi * (r % gap) / gap), f"v{r + gap}" %>\
{
        % if r % gap == 0:
    const float2 turned = ${other};
        % elif r % gap * 2 == gap:
    const float2 turned = (float2)(${other}.y, -${other}.x);
        % else:
    const float2 turned = ${times}(${other}, (float2)(${root.real}f, ${root.imag}f));
        % endif
    ${other} = v${r} - turned;
    v${r} += turned;
}
    % endfor
% endfor
% for r in range(radix):
y[line + ((part - k) * ${radix} + k + ${r} * span) * inner] = as_ulong(v${r});
% endfor
