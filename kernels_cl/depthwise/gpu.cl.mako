## `pixels` neighbouring outputs of one row, by N channels, for each work-item. An input that several of their
## windows share is loaded once. Neighbouring work-items take neighbouring channels, so accesses coalesce.
<%
    N, T, A = Lanes(lanes), ctype(product), ctype(accumulator)
    taps, stride, dilation = window
    offsets = sorted({p * stride + tap * dilation for p in range(pixels) for tap in range(taps)})

    def load(name, at, count=None):
        aligned = N * dtypes[name].itemsize <= 16 and not (tail and name == "x")
        return lib.memory.convert(T, N, lib.memory.load(ctype(dtypes[name]), N, f"{name} + {at}", count, aligned=aligned))

    load_x = f"(is_whole ? {load('x', 'at')} : {load('x', 'at', tail)})" if tail else load("x", "at")
%>\
const int channel = (uint)item % blocks * ${N};
const int out_x = (uint)item / blocks % tiles * ${pixels};
const int line = (uint)item / blocks / tiles;
const int image = (uint)line / out_height, out_y = line - image * out_height;
const bool is_whole = channel + ${N} <= filters;
const int first_x = out_x * stride_x - pad_x;

% for p in range(pixels):
${A}${N} sum${p} = 0;
% endfor
for (int tap_y = 0; tap_y < taps_y; tap_y++) {
    const int in_y = out_y * stride_y + tap_y * dilation_y - pad_y;
    if ((uint)in_y >= (uint)height) continue;
% for tap in range(taps):
    const ${T}${N} weight${tap} = ${load("weights", f"(tap_y * {taps} + {tap}) * blocks * {N} + channel")};
% endfor
    ## Products narrower than the accumulator are summed in their own type for one row only.
% for p in range(pixels):
    ${T}${N} row${p} = ${f"sum{p}" if T == A else 0};
% endfor
% for offset in offsets:
    if ((uint)(first_x + ${offset}) < (uint)width) {
        const int at = ((image * height + in_y) * width + first_x + ${offset}) * filters + channel;
        const ${T}${N} value = ${load_x}${"" if product.kind == "f" else " - x_zero"};
    % for p, tap in ((p, tap) for p in range(pixels) for tap in range(taps) if p * stride + tap * dilation == offset):
        % if product.kind == "f":
        row${p} = mad(value, weight${tap}, row${p});
        % else:
        row${p} += value * weight${tap};
        % endif
    % endfor
    }
% endfor
% for p in range(pixels):
    sum${p} ${f"= row{p}" if T == A else f"+= convert_{A}{N}(row{p})"};
% endfor
}

% for count in filter(None, (N, tail)):
${"else" if count < N else "if (is_whole)"} {
    ${lib.formula.per_channel(formula, N, "channel", count)}
    % for p in range(pixels):
    if (out_x + ${p} < out_width)
        ${lib.formula.store(formula, N, f"(line * out_width + out_x + {p}) * filters + channel", f"sum{p}", count, not tail)}
    % endfor
}
% endfor
