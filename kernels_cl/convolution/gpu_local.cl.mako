## A work-group of `across` by `down` stages a few steps of x and of the weights in local memory, and each
## work-item multiplies its own tile from there. Steps are counted across taps, so a depth of 3 fills a stage too.
<%
    place, tile, after = lib["convolution/gpu_geometry"], lib["convolution/gpu_tile"], lib.memory.after
    across, down, stage = shape
    loaders = across * down // stage  # Work-items that load each step.
    staged_pixels, staged_vectors, vector_size = down * pixels, scheme.vectors * across, scheme.vector_size
    assert staged_pixels % loaders == 0, shape
    X, Operand, Factor = ctype(dtypes["x"]), tile.holder("x", scheme.step), tile.holder("weights", vector_size)
%>\
## An int4 for the output numbered `number`: its window's first column and row, the first input pixel of its
## image, and its own place in y. The place is negative if there is no such output; the rest is then still valid.
<%def name="locate(variable, number)">
int4 ${variable};
{
    const uint at = min(${number}, grid_size - 1);
% if geometry == "pointwise":
    ${variable} = (int4)(0, 0, (int)at, ${number} < grid_size ? (int)at : -1);
% else:
    const int at_x = at % grid_x, at_y = at / grid_x % grid_y, image = at / grid_x / grid_y;
    ${place.locate()}
    const bool exists = ${number} < grid_size && out_x < out_width && out_y < out_height;
    ${variable} = (int4)(left, top, image * height * width, exists ? out_pixel : -1);
% endif
}
</%def>\
// The odd row lengths put the steps of a stage in different banks.
__local ${Operand} staged_x[${stage}][${staged_pixels + 1}];
__local ${Factor} staged_weights[${stage}][${staged_vectors + 1}];

const uint number = first + get_group_id(0), tiles_across = blocks / ${across};
const int first_block = number % tiles_across * ${across};
const int group = number / tiles_across % groups;
const int first_pixel = number / tiles_across / groups % tiles * ${staged_pixels};
const int phase = number / tiles_across / groups / tiles;
% if geometry == "pointwise":
const int first_visit = 0, slots = steps;
% else:
${place.enter_phase(geometry)}
const int slots = visits_y * visits_x * steps;
% endif
const int column = get_local_id(0) % ${across}, row = get_local_id(0) / ${across};
// Neighbouring work-items load neighbouring steps, which are adjacent in x.
const int own_step = get_local_id(0) % ${stage}, loader = get_local_id(0) / ${stage};
% for i in range(staged_pixels // loaders):
${locate(f"loaded{i}", f"first_pixel + loader + {i * loaders}")}
% endfor

${tile.declare(scheme, pixels)}
for (int start = 0; start < slots; start += ${stage}) {
    const uint slot = min(start + own_step, slots - 1);
% if geometry == "pointwise":
    const uint k = slot * ${scheme.step};
% else:
    const uint visit = slot / steps, k = (slot - visit * steps) * ${scheme.step}, visit_y = visit / visits_x;
    const int2 reach = (int2)((visit - visit_y * visits_x) * dilation_x, visit_y * dilation_y);
% endif
% for i in range(staged_pixels // loaders):
    {
    % if geometry == "pointwise":
        __global const ${X} *source = ${after(X, "x", f"loaded{i}.z * channels + group * depth")};
    % else:
        const uint2 at = as_uint2(loaded${i}.xy + reach);
        __global const ${X} *source = at.x < width && at.y < height
            ? ${after(X, "x", f"(loaded{i}.z + at.y * width + at.x) * channels + group * depth")} : padding;
    % endif
        staged_x[own_step][loader + ${i * loaders}] = ${tile.fetch("x", scheme.step, "source + k")};
    }
% endfor
    for (int at = loader; at < ${staged_vectors}; at += ${loaders}) {
        const uint vector = (first_visit * steps + slot) * ${scheme.vectors} + at / ${across};
        const uint index = (vector * columns + group * blocks + first_block + at % ${across}) * ${scheme.stored_size};
        staged_weights[own_step][at] = ${tile.fetch_weights(scheme, "weights + index")};
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int s = 0; s < min(${stage}, slots - start); s++) {
% for p in range(pixels):
        const ${Operand} operand${p} = staged_x[s][row + ${p * down}];
% endfor
% for vector in range(scheme.vectors):
        const ${Factor} factor${vector} = staged_weights[s][${vector * across} + column];
% endfor
        ${tile.begin_turn(scheme, pixels)}
        ${tile.accumulate(scheme, [f"operand{p}" for p in range(pixels)])}
        ${tile.end_turn(scheme, pixels)}
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

const int block = first_block + column;
% for p in range(pixels):
${locate(f"output{p}", f"first_pixel + row + {p * down}")}
% endfor
<% outputs = [(f"output{p}.w >= 0", (f"output{p}.w * pitch + channel",)) for p in range(pixels)] %>\
${tile.finish(scheme, grain, formula, outputs)}
