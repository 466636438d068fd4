## A work-group stages a few steps of x and of the weights in local memory, and each work-item multiplies its own
## tile from there, while the next stage is on its way. Steps are counted across taps, so a depth of 3 fills one too.
## The operands are stored as `scheme` has them, and staged as `staged` does.
<%
    place, tile, after = lib["convolution/gpu_geometry"], lib["convolution/gpu_tile"], lib.memory.after
    X, W = ctype(scheme.x), ctype(scheme.weights)
    Operand, Stored = tile.holder(scheme.x, scheme.step), tile.holder(scheme.weights, scheme.load_size)
    Staged = tile.holder(staged.weights, staged.load_size)
    group_pixels, group_blocks = shape.rows * shape.pixels, shape.columns * shape.blocks
    loaders = shape.members // stage  # Work-items that load each step.
    x_shares, weight_shares = range(0, group_pixels, loaders), range(0, scheme.loads * group_blocks, loaders)
    # The scales of a block go with its first load.
    scale_shares = range(0, group_blocks, loaders) if staged.block_size else weight_shares if scheme.block_size else ()

    def exists(share, count):
        return "true" if share + loaders <= count else f"loader + {share} < {count}"
%>\
## An int4 for the output numbered `number`: its window's first column and row, the first input pixel of its
## image, and its own place in y. The place is negative if there is no such output; the rest is then still valid.
<%def name="locate(variable, number)">
int4 ${variable};
{
    const int at = min(${number}, grid_size - 1);
% if geometry == "pointwise":
    ${variable} = (int4)(0, 0, at, ${number} < grid_size ? at : -1);
% else:
    ${lib.index.split("at", "grid_x", "line", "at_x")}
    ${lib.index.split("line", "grid_y", "image", "at_y")}
    ${place.locate()}
    % if geometry == "transposed":
    const int own_place = out_x < out_width && out_y < out_height ? out_pixel : -1;
    % else:
    const int own_place = at;
    % endif
    ${variable} = (int4)(left, top, image * height * width, ${number} < grid_size ? own_place : -1);
% endif
}
</%def>\
## Declares the group's phase, pixels and filters. The launch starts with the group numbered `base`.
<%def name="find_group(base)">
${lib.index.split(f"{base} + (int)get_group_id(0)", "tiles_across", "all_groups", "tile_x")}
${lib.index.split("all_groups", "groups", "all_tiles", "group")}
${lib.index.split("all_tiles", "tiles", "phase", "tile_y")}
const int first_block = tile_x * ${group_blocks}, first_pixel = tile_y * ${group_pixels};
${"const int first_visit = 0;" if geometry == "pointwise" else place.enter_phase(geometry)}
</%def>\
## Starts loading the work-item's share of the stage from step `start` on.
<%def name="fetch(start)">
if (${start} < slots) {
    const int slot = min(${start} + (int)own_step, slots - 1);
% if geometry == "pointwise":
    const int step = slot;
% else:
    ${lib.index.split("slot", "steps", "visit", "step")}
    ${lib.index.split("visit", "visits_x", "visit_y", "visit_x")}
    const int2 reach = (int2)(visit_x * dilation_x, visit_y * dilation_y);
% endif
% for share in x_shares:
    {
    % if geometry == "pointwise":
        __global const ${X} *source = ${after(X, "x", f"loaded{share}.z * channels + group * depth + step * {scheme.step}")};
    % else:
        const uint2 at = as_uint2(loaded${share}.xy + reach);
        __global const ${X} *source = at.x < width && at.y < height
            ? ${after(X, "x", f"(loaded{share}.z + at.y * width + at.x) * channels + group * depth")} : padding;
        source = ${after(X, "source", f"step * {scheme.step}")};
    % endif
        next_x${share} = ${tile.fetch(scheme.x, scheme.step, "source")};
    }
% endfor
% for share in weight_shares:
<% index = tile.weight_index(scheme, f"column{share}", "first_visit * steps + slot", f"load{share}") %>\
    next_weights${share} = ${tile.fetch(scheme.weights, scheme.load_size, after(W, "weights", index))};
% endfor
% for share in scale_shares:
    next_scales${share} = ${lib.memory.load("float", Lanes(4), tile.scales_at(scheme, f"column{share}", "slot"), aligned=True)};
% endfor
}
</%def>\
## Adds a turn of `unrolled` steps, from `step` on, to the sums.
<%def name="multiply()">
% for block in range(shape.blocks) if staged.block_size else ():
const float4 scale${block} = staged_scales[step][column + ${block * shape.columns}];
% endfor
${tile.begin_turn(staged, shape)}
% for step in (f"step + {it}" for it in range(unrolled)):
{
    % for p in range(shape.pixels):
    const ${Operand} operand${p} = staged_x[${step}][row + ${p * shape.rows}];
    % endfor
    % for block in range(shape.blocks):
<% loads = [f"staged_weights[{step}][column + {it * group_blocks + block * shape.columns}]" for it in range(staged.loads)] %>\
    ${tile.accumulate(staged, [f"operand{p}" for p in range(shape.pixels)], loads, block)}
    % endfor
}
% endfor
<% distances = [f"min(row + {p * shape.rows}, grid_size - 1 - first_pixel)" for p in range(shape.pixels)] %>\
${tile.end_turn(staged, shape, tile.row_scales_at(scheme, "first_pixel", "start + step") if "row_scales" in dtypes else None, distances)}
</%def>\
__local ${Operand} staged_x[${stage}][${group_pixels + pad}];
__local ${Staged} staged_weights[${stage}][${staged.loads * group_blocks + pad}];
% if staged.block_size:
__local float4 staged_scales[${stage}][${group_blocks}];
% endif

${find_group("first")}
const int slots = ${"" if geometry == "pointwise" else "visits_y * visits_x * "}steps;
% if by_matrices:
${lib["convolution/gpu_matrices"].find_place(shape)}
% else:
${lib.index.in_pairs(shape.columns, "column", "row")}
% endif
// Neighbouring work-items load neighbouring steps, which are adjacent in x.
## With the id as a `size_t`, NVIDIA's widest tiles spill.
const uint member = get_local_id(0), own_step = member % ${stage}, loader = member / ${stage} % ${loaders};
% for share in x_shares:
${locate(f"loaded{share}", f"first_pixel + (int)loader + {share}")}
${Operand} next_x${share} = 0;
% endfor
% for share in weight_shares:
const int load${share} = (loader + ${share}) / ${group_blocks} % ${scheme.loads};
const int column${share} = group * blocks + min(first_block + (int)((loader + ${share}) % ${group_blocks}), blocks - 1);
${Stored} next_weights${share} = 0;
% endfor
% for share in scale_shares:
float4 next_scales${share} = 0;
% endfor

${tile.declare(scheme, shape)}
${fetch("0")}
for (int start = 0; start < slots; start += ${stage}) {
% for share in x_shares:
    % if staged.x != scheme.x:
    next_x${share} ^= 0x80808080u;
    % endif
    % if by_matrices:
    // The instruction takes a last stage's spare steps too.
    next_x${share} = start + (int)own_step < slots ? next_x${share} : (uint4)(0u);
    % endif
    if (${exists(share, group_pixels)}) staged_x[own_step][loader + ${share}] = next_x${share};
% endfor
% for share in weight_shares:
    if (${exists(share, scheme.loads * group_blocks)}) {
    % if staged.weights == scheme.weights:
        staged_weights[own_step][loader + ${share}] = next_weights${share};
    % else:
        ${tile.unpack(scheme, [f"next_weights{share}"])}
        % for part in range(staged.loads // scheme.loads):
<% quads = (tile.weights_at(scheme, part * staged.span + it, f"next_scales{share}") for it in range(staged.span)) %>\
        staged_weights[own_step][(load${share} * ${staged.loads // scheme.loads} + ${part}) * ${group_blocks} + (loader + ${share}) % ${group_blocks}] =
            (${Staged})(${", ".join(quads)});
        % endfor
    % endif
    }
% endfor
% for share in scale_shares if staged.block_size else ():
    if (${exists(share, group_blocks)}) staged_scales[own_step][loader + ${share}] = next_scales${share};
% endfor
    barrier(CLK_LOCAL_MEM_FENCE);
    ${fetch(f"start + {stage}")}
    ## The bound is an argument, since Intel's compiler would unroll a known one in spite of this.
    #pragma unroll 1
    for (int step = 0; step < min(stage_steps, slots - start); step += ${unrolled}) {
% if by_matrices:
        ${lib["convolution/gpu_matrices"].multiply(scheme, shape)}
% else:
        ${multiply()}
% endif
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

${tile.settle(scheme, shape)}
{
## NVIDIA's assembler would spill these to keep them through the loop. It cannot tell that they are the same.
${"" if geometry == "pointwise" else find_group(f"first + stage_steps - {stage}")}
% for p in range(shape.pixels):
${locate(f"output{p}", f"first_pixel + row + {p * shape.rows}")}
% endfor
% for block in range(shape.blocks):
{
    const int block = first_block + column + ${block * shape.columns};
<% outputs = [(f"sum{p}_{block}", f"output{p}.w >= 0", (f"max(output{p}.w, 0) * pitch + channel",)) for p in range(shape.pixels)] %>\
    ${tile.finish(scheme, grain, formula, outputs)}
}
% endfor
}
