## How the CPU convolution gets at its input: as a copy of each pixel's window (`staged`), or, where
## floats can be read as they lie, as a table of pointers (`sources`). Rows past the last pixel are harmless.

## A phase of a transposed convolution is an ordinary one, with stride 1 and its taps reversed.
<%def name="phase()">
const int phase_y = phase / stride_x, phase_x = phase % stride_x;
const int step_y = 1, step_x = 1;
% for axis, size in (("y", "height"), ("x", "width")):
const int first_tap_${axis} = (phase_${axis} + pad_${axis}) % stride_${axis};
const int taps_${axis} = (kernel_${size} - first_tap_${axis} + stride_${axis} - 1) / stride_${axis};
const int before_${axis} = taps_${axis} - 1 - (phase_${axis} + pad_${axis}) / stride_${axis};
const int grid_${size} = (out_${size} - phase_${axis} + stride_${axis} - 1) / stride_${axis};
% endfor
</%def>

## Stages `count` elements from `x + from`. It may run on to a whole vector, since later runs overwrite that.
<%def name="stage_run(name, x_dtype, S, N, space, bounded, is_long=False)">
${"static __attribute__((noinline))" if is_long else "INLINE"} void ${name}(
    ${space} ${S} *to, __global const ${ctype(x_dtype)} *x, const int from, const int count, const int x_size,
    const ${S} shift)
{
<%
    X = ctype(x_dtype)

    def staged(lanes, elements):
        if X != "float":
            return f"{lib.memory.convert(S, lanes, elements)} - shift"
        return elements if S == "float" else f"{fn.float_pairs.narrow(N)}({elements}){'.s0' if lanes == 1 else ''}"
%>\
    const int whole = ${f"from + count + {N} <= x_size ? count : count & -{N}" if bounded else "count"};
    int at = 0;
    #pragma clang loop vectorize(disable) interleave(disable)
    for (; at < whole; at += ${N})
% if N > 16:
## Bytes are shifted by 0 or 128, which words can do.
<% words = lib.memory.load("uint", Lanes(N // 4), "x + from + at") %>\
        ${lib.memory.store("uint", Lanes(N // 4), "to + at", f"{words} ^ shift * 0x01010101u", space=space)}
% else:
        ${lib.memory.store(S, N, "to + at", staged(N, lib.memory.load(X, N, "x + from + at")), space=space)}
% endif
% if bounded:
    #pragma clang loop vectorize(disable) unroll(disable)
    for (; at < count; at++) to[at] = ${staged(Lanes(1), "x[from + at]")};
% endif
}
</%def>

<%def name="gather(gathering, tile, transposed, space)">
<%
    S = {1: "float", 2: "short", 4: "uchar"}[tile.pack]
    N = Lanes(8 if S == "float" else 16)
%>
% if gathering.in_place:
__global const float *${space} *const sources = (${space} void *)scratch;
% else:
${space} ${S} *const staged = (${space} ${S} *)scratch;
% endif
const int rounded_pixels = (own_pixels + ${tile.rows - 1}) / ${tile.rows} * ${tile.rows};
% if gathering.contiguous and gathering.in_place:
for (int pixel = 0; pixel < rounded_pixels; pixel++)
    sources[pixel] = x + (first_pixel + (pixel < own_pixels ? pixel : 0)) * depth;
% elif gathering.contiguous:
<% stage_run = fn["convolution/cpu_gather"].stage_run(dtypes["x"], S, Lanes(gathering.lanes), space, True, is_long=True) %>\
${stage_run}(staged, x, first_pixel * depth, own_pixels * depth, x_size, shift);
% else:
    % if transposed:
int output_at[${gathering.most_pixels}];
    % endif
const int channels = groups * depth;
int out_x = first_pixel % grid_width, out_y = first_pixel / grid_width % grid_height;
int image = first_pixel / grid_width / grid_height;
// The last column whose window ends within the image; -1 if there is none.
const int spare = width + before_x - (taps_x - 1) * dilation_x - 1;
const int last_inner_x = spare < 0 ? -1 : spare / step_x < grid_width ? spare / step_x : grid_width - 1;
for (int pixel = 0; pixel < own_pixels;) {
    const int top = out_y * step_y - before_y, left = out_x * step_x - before_x;
    const int origin = image * height * width * channels + group * depth;
    // A streak of pixels whose windows are all inside the image needs no further checks.
    int streak = last_inner_x - out_x < own_pixels - pixel ? last_inner_x - out_x + 1 : own_pixels - pixel;
    const int bottom = top + (taps_y - 1) * dilation_y;
    bool is_inner = streak > 0 && left >= 0 && top >= 0 && bottom < height;
    % if gathering.has_runs:
    is_inner = is_inner
        && origin + (bottom * width + left + (streak - 1) * step_x + taps_x) * channels + ${gathering.lanes} <= x_size;
    % endif
    % if gathering.in_place or gathering.has_runs:
    if (is_inner) {
        ${lib["convolution/cpu_gather"].gather_streak(gathering, tile, S, N, space)}
    } else
    % endif
    {
        streak = 1;
        ${lib["convolution/cpu_gather"].gather_pixel(gathering, tile, S, N, space)}
    }
    % if transposed:
    const int out_row = image * out_height + out_y * stride_y + phase_y;
    const int first_at = (out_row * out_width + out_x * stride_x + phase_x) * pitch;
    #pragma clang loop vectorize(disable) unroll(disable)
    for (int next = 0; next < streak; next++) output_at[pixel + next] = first_at + next * stride_x * pitch;
    % endif
    pixel += streak;
    if ((out_x += streak) == grid_width) {
        out_x = 0;
        if (++out_y == grid_height) {
            out_y = 0;
            image++;
        }
    }
}
    % if gathering.in_place:
for (int pixel = own_pixels; pixel < rounded_pixels; pixel++)
    #pragma clang loop vectorize(disable) unroll(disable)
    for (int tap = 0; tap < taps_y * taps_x; tap++) sources[tap * block_pixels + pixel] = zeros;
    % elif S == "float":
// Whatever was left there might be denormal, which is slow to multiply.
#pragma clang loop vectorize(disable) unroll(disable)
for (int at = own_pixels * steps; at < rounded_pixels * steps; at += 8)
    ${lib.memory.store(S, N, "staged + at", "(float8)(0.0f)", space=space)}
    % endif
% endif
</%def>

<%def name="gather_streak(gathering, tile, S, N, space)">
% if gathering.in_place:
#pragma nounroll
for (int tap_y = 0, tap = 0; tap_y < taps_y; tap_y++)
    #pragma nounroll
    for (int tap_x = 0; tap_x < taps_x; tap_x++, tap++) {
        const int in_y = top + tap_y * dilation_y, in_x = left + tap_x * dilation_x;
        __global const float *from = x + origin + (in_y * width + in_x) * channels;
        #pragma clang loop vectorize(disable) unroll(disable)
        for (int next = 0; next < streak; next++, from += step_x * channels)
            sources[tap * block_pixels + pixel + next] = from;
    }
% else:
${space} ${S} *to = staged + pixel * steps * ${tile.pack};
__global const ${ctype(dtypes["x"])} *from = x + origin + (top * width + left) * channels;
const ptrdiff_t run = taps_x * depth, next_row = dilation_y * width * channels;
#pragma nounroll
for (int next = 0; next < streak; next++, to += steps * ${tile.pack}, from += step_x * channels) {
    for (int tap_y = 0; tap_y < taps_y; tap_y++)
        ${fn["convolution/cpu_gather"].stage_run(dtypes["x"], S, Lanes(gathering.lanes), space, False)}(
            to + tap_y * run, from + tap_y * next_row, 0, ${gathering.run_vectors * gathering.lanes or "run"}, x_size, shift);
    ${lib["convolution/cpu_gather"].clear_padding(tile, S, N, space)}
}
% endif
</%def>

<%def name="gather_pixel(gathering, tile, S, N, space)">
<%
    stage_run = None if gathering.in_place else fn["convolution/cpu_gather"].stage_run(dtypes["x"], S, Lanes(gathering.lanes), space, True)
    pad = lambda start, count: lib["convolution/cpu_gather"].pad(S, N, space, start, count)
%>\
% if not gathering.in_place:
${space} ${S} *to = staged + pixel * steps * ${tile.pack};
% endif
% if gathering.has_runs:
const int first_tap = left < 0 ? -left : 0, end_tap = width - left < taps_x ? width - left : taps_x;
% endif
#pragma nounroll
for (int tap_y = 0; tap_y < taps_y; tap_y++) {
    const int in_y = top + tap_y * dilation_y, row_tap = tap_y * taps_x;
% if gathering.has_runs:
    int done = 0;
    if ((uint)in_y < (uint)height && first_tap < end_tap) {
        ${pad("row_tap * depth", "first_tap * depth")}
        ${stage_run}(
            to + (row_tap + first_tap) * depth, x, origin + (in_y * width + left + first_tap) * channels,
            (end_tap - first_tap) * depth, x_size, shift);
        done = end_tap;
    }
    ${pad("(row_tap + done) * depth", "(taps_x - done) * depth")}
% else:
    #pragma nounroll
    for (int tap_x = 0; tap_x < taps_x; tap_x++) {
        const int in_x = left + tap_x * dilation_x, tap = row_tap + tap_x;
        const bool inside = (uint)in_y < (uint)height && (uint)in_x < (uint)width;
    % if gathering.in_place:
        sources[tap * block_pixels + pixel] = inside ? x + origin + (in_y * width + in_x) * channels : zeros;
    % else:
        if (inside)
            ${stage_run}(to + tap * depth, x, origin + (in_y * width + in_x) * channels, depth, x_size, shift);
        else
            ${pad("tap * depth", "depth")}
    % endif
    }
% endif
}
% if not gathering.in_place:
${lib["convolution/cpu_gather"].clear_padding(tile, S, N, space)}
% endif
</%def>

## Stages `count` elements of padding from `to + start` on. It may run on, as `stage_run` does.
<%def name="pad(S, N, space, start, count)">
#pragma clang loop vectorize(disable) unroll(disable)
for (int at = 0; at < ${count}; at += ${N})
    ${lib.memory.store(S, N, f"to + {start} + at", f"({S}{N})(({S})(x_zero - shift))", space=space)}
</%def>

## The steps that round a sum up meet zero weights, which cancel any integer but not a NaN.
<%def name="clear_padding(tile, S, N, space)">
% if tile.has_float_pairs or (S == "float" and tile.along_depth):
${lib.memory.store(S, N, "to + taps_y * taps_x * depth", f"({S}{N})(0)", space=space)}
% endif
</%def>
