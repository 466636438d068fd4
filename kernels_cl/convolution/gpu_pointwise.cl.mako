## A tile of neighbouring pixels by filters for each work-item, straight from global memory, for a 1 by 1 window.
## Neighbouring work-items take neighbouring filters of the same pixels. The last tile overlaps the one before it.
<% tile, after, X = lib["convolution/gpu_tile"], lib.memory.after, ctype(dtypes["x"]) %>\
${tile.find_block(is_grouped)}
% if "slice_steps" in dtypes:
// Each slice sums a part of the depth into a y of its own.
${lib.index.split("tile", "tiles", "slice", "pixel")}
const int out_pixel = tile, first_step = slice * slice_steps;
int steps_left = min(slice_steps, steps - first_step);
% else:
const int pixel = min(tile * ${pixels}, last_tile), out_pixel = pixel, first_step = 0;
int steps_left = steps;
% endif
const int phase = 0;
x = ${after(X, "x", f"pixel * channels + group * depth + first_step * {scheme.step}")};
${tile.find_weights(scheme, "first_step")}

${tile.declare(scheme, pixels)}
do {
    ${tile.begin_turn(scheme, pixels)}
% for _ in range(unrolled):
    {
        __global const ${X} *source = x;
    % for p in range(pixels):
        ${tile.load_operand(scheme, f"input{p}", "source")}
        source = ${after(X, "source", "channels")};
    % endfor
        ${tile.multiply_step(scheme, [f"input{p}" for p in range(pixels)])}
        x = ${after(X, "x", scheme.step)};
    }
% endfor
    ${tile.end_turn(scheme, pixels)}
} while (steps_left -= ${unrolled});
${tile.finish_row(scheme, grain, formula, pixels, "pitch")}
