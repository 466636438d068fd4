## A tile of neighbouring pixels by filters for each work-item, straight from global memory, for a 1 by 1 window.
## Neighbouring work-items take neighbouring filters of the same pixels. The last tile overlaps the one before it.
<%
    direct, tile = lib["convolution/gpu_direct"], lib["convolution/gpu_tile"]
    after, X, pixels = lib.memory.after, ctype(scheme.x), range(shape.pixels)
%>\
${direct.find_tile(shape, is_grouped, unrolled)}
const int out_pixel = min(tile * ${shape.pixels}, last_tile), phase = 0;
x = ${after(X, "x", f"out_pixel * channels + group * depth + first_turn * {unrolled * scheme.step}")};
${direct.find_weights(scheme, f"first_turn * {unrolled}")}

${tile.declare(scheme, shape)}
int turn = first_turn;
do {
% if scheme.block_size:
    const float4 scale0 = ${tile.fetch_scales(scheme, "column", f"turn * {unrolled}")};
% endif
    ${tile.begin_turn(scheme, shape)}
% for _ in range(unrolled):
    {
        __global const ${X} *source = x;
    % for p in pixels:
        ${direct.load_operand(scheme, f"input{p}", "source")}
        source = ${after(X, "source", "channels")};
    % endfor
        ${direct.multiply_step(scheme, [f"input{p}" for p in pixels])}
        x = ${after(X, "x", scheme.step)};
    }
% endfor
    ${tile.end_turn(scheme, shape, f"turn * {unrolled}", ("out_pixel", pixels))}
} while (++turn < end_turn);
${direct.finish_row(scheme, shape, grain, formula, "pitch")}
