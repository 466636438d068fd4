## How the CPU convolution gets at its input: as a private copy of each pixel's window (`staged`), or, where
## floats can be read as they lie, as a table of pointers (`sources`). Rows past the last pixel are harmless.

## A phase of a transposed convolution is an ordinary one, with stride 1 and its taps reversed.
<%def name="phase()">
const int phase_y = phase / stride_x, phase_x = phase % stride_x;
const int step_y = 1, step_x = 1;
% for axis, size in (("y", "height"), ("x", "width")):
const int taps_${axis} = (kernel_${size} - (phase_${axis} + pad_${axis}) % stride_${axis} + stride_${axis} - 1) / stride_${axis};
const int before_${axis} = taps_${axis} - 1 - (phase_${axis} + pad_${axis}) / stride_${axis};
const int grid_${size} = (out_${size} - phase_${axis} + stride_${axis} - 1) / stride_${axis};
% endfor
</%def>

## Stages `count` elements from `x + from`. It may run on to a whole vector, since later runs overwrite that.
<%def name="stage_run(name, x_dtype, S, bounded)">
INLINE void ${name}(${S} *to, __global const ${ctype(x_dtype)} *x, const int from, const int count, const int x_size, const ${S} shift)
{
<% N = Lanes(8 if S == "float" else 16) %>\
    const int whole = ${f"from + count + {N} <= x_size ? count : count & -{N}" if bounded else "count"};
    int at = 0;
    #pragma clang loop vectorize(disable) interleave(disable)
    for (; at < whole; at += ${N}) {
        const ${S}${N} elements = ${lib.memory.convert(S, N, lib.memory.load(ctype(x_dtype), N, "x + from + at"))};
        ${lib.memory.store(S, N, "to + at", "elements" if S == "float" else "elements - shift", space="")}
    }
% if bounded:
    #pragma clang loop vectorize(disable) unroll(disable)
    for (; at < count; at++) to[at] = x[from + at] - shift;
% endif
}
</%def>

<%def name="gather(gathering, tile, transposed)">
<%
    S = {1: "float", 2: "short", 4: "uchar"}[tile.pack]
    N = Lanes(8 if S == "float" else 16)
%>
% if gathering.in_place:
__global const float *sources[${gathering.capacity}];
% else:
${S} staged[${gathering.capacity}] __attribute__((aligned(64)));
% endif
const int rounded_pixels = (own_pixels + ${tile.rows - 1}) / ${tile.rows} * ${tile.rows};
% if gathering.contiguous and gathering.in_place:
for (int pixel = 0; pixel < rounded_pixels; pixel++)
    sources[pixel] = x + (first_pixel + (pixel < own_pixels ? pixel : 0)) * depth;
% elif gathering.contiguous:
${fn["convolution/cpu_gather"].stage_run(dtypes["x"], S, True)}(staged, x, first_pixel * depth, own_pixels * depth, x_size, shift);
% else:
    % if transposed:
int output_at[${gathering.most_pixels}];
    % endif
const int channels = groups * depth;
int out_x = first_pixel % grid_width, out_y = first_pixel / grid_width % grid_height;
int image = first_pixel / grid_width / grid_height;
for (int pixel = 0; pixel < rounded_pixels; pixel++) {
    const int top = out_y * step_y - before_y, left = out_x * step_x - before_x;
    const int origin = image * height * width * channels + group * depth;
    % if transposed:
    output_at[pixel] = ((image * out_height + out_y * stride_y + phase_y) * out_width + out_x * stride_x + phase_x) * filters;
    % endif
    % if not gathering.in_place:
    ${S} *to = staged + pixel * steps * ${tile.pack};
    % endif
    % if gathering.row_vectors:
    // Away from the edges, each row of the window is one short run.
    const int bottom = top + (taps_y - 1) * dilation_y;
    if (top >= 0 && bottom < height && left >= 0 && left + taps_x <= width
        && origin + (bottom * width + left) * channels + ${gathering.row_vectors * N} <= x_size) {
        for (int tap_y = 0; tap_y < taps_y; tap_y++)
            ${fn["convolution/cpu_gather"].stage_run(dtypes["x"], S, False)}(to + tap_y * taps_x * depth, x,
                origin + ((top + tap_y * dilation_y) * width + left) * channels, ${gathering.row_vectors * N}, x_size, shift);
    } else
    % endif
    #pragma nounroll
    for (int tap_y = 0, tap = 0; tap_y < taps_y; tap_y++) {
        const int in_y = top + tap_y * dilation_y;
        #pragma nounroll
        for (int tap_x = 0; tap_x < taps_x; tap_x++, tap++) {
            const int in_x = left + tap_x * dilation_x;
            const bool inside = (uint)in_y < (uint)height && (uint)in_x < (uint)width;
    % if gathering.in_place:
            sources[tap * block_pixels + pixel] = inside ? x + origin + (in_y * width + in_x) * channels : zeros;
    % else:
            if (inside)
                ${fn["convolution/cpu_gather"].stage_run(dtypes["x"], S, True)}(to + tap * depth, x, origin + (in_y * width + in_x) * channels, depth, x_size, shift);
            else
                #pragma clang loop vectorize(disable) unroll(disable)
                for (int at = 0; at < depth; at += ${N})
                    ${lib.memory.store(S, N, "to + tap * depth + at", f"({S}{N})(({S})(x_zero - shift))", space="")}
    % endif
        }
    }
    if (pixel + 1 < own_pixels && ++out_x == grid_width) {
        out_x = 0;
        if (++out_y == grid_height) {
            out_y = 0;
            image++;
        }
    }
}
% endif
</%def>
