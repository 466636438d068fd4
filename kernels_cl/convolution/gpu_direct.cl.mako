## What the kernels that read their operands straight from global memory share. See gpu_tile.cl.mako.
<%!
    def starts_corrected(dtypes, scheme, shape, grain):
        """Whether the sums can start as their corrections, which saves adding those."""
        return "corrections" in dtypes and scheme.sums == dtypes["corrections"] and shape.slices == 1 and grain == 4
%>

## Declares the work-item's `tile` of pixels, and its `column` of the weights: a `block` of filters in a `group`.
## Its slice of a tap's depth is the turns from `first_turn` up to `end_turn`, each of `unrolled` steps.
<%def name="find_tile(shape, is_grouped, unrolled)">
const uint tap_turns = (uint)steps / ${unrolled};
% if shape.slices > 1:
const int member = get_local_id(0) % ${shape.columns * shape.rows}, slice = get_local_id(0) / ${shape.columns * shape.rows};
${lib.index.split("first + (int)get_group_id(0)", "groups_across", "group_y", "group_x")}
    % if shape.rows > 1:
const int wanted_tile = group_y * ${shape.rows} + (uint)member / ${shape.columns}, tile = min(wanted_tile, all_tiles - 1);
    % else:
const int wanted_tile = group_y, tile = group_y;
    % endif
const int wanted_column = group_x * ${shape.columns} + (uint)member % ${shape.columns}, column = min(wanted_column, columns - 1);
const int first_turn = slice * tap_turns / ${shape.slices}, end_turn = (slice + 1) * tap_turns / ${shape.slices};
% else:
${lib.index.split("first + item", "groups_across", "tile", "column")}
const int first_turn = 0, end_turn = tap_turns;
% endif
% if is_grouped:
${lib.index.split("column", "blocks", "group", "block")}
% else:
const int group = 0, block = column;
% endif
</%def>

## Points `weights` at the column's step numbered `step`.
<%def name="find_weights(scheme, step)">
weights = ${lib.memory.after(ctype(scheme.weights), "weights", lib["convolution/gpu_tile"].weight_index(scheme, "column", step))};
</%def>

## Moves `weights` on by so many of the column's loads. A device that steps addresses gets the distance as an
## argument, since Mesa would add up constant steps, and take three instructions for each.
<%def name="skip_weights(scheme, loads)">
<% distance = "load_distance" if "load_distance" in dtypes else lib["convolution/gpu_tile"].load_distance(scheme) %>
weights = ${lib.memory.stepped(ctype(scheme.weights), "weights", "next_load" if loads == 1 else None, f"({loads}) * {distance}")};
</%def>

<%def name="declare_sums(scheme, shape, grain)">
<% is_corrected, S = starts_corrected(dtypes, scheme, shape, grain), ctype(scheme.sums) %>
% if is_corrected:
<% pointer = lib.memory.after(S, "corrections", "phase * filters + 4 * column") %>\
const ${S}4 correction = ${lib.memory.load(S, Lanes(4), pointer, aligned=True)};
% endif
${lib["convolution/gpu_tile"].declare(scheme, shape, "correction" if is_corrected else 0)}
</%def>

## Declares the variable `name` with a step of x.
<%def name="load_operand(scheme, name, pointer)">
<% tile = lib["convolution/gpu_tile"] %>
const ${tile.holder(scheme.x, scheme.step)} ${name} = ${tile.fetch(scheme.x, scheme.step, pointer)};
</%def>

## Declares `stored<load>` with a step of `weights`, which moves on.
<%def name="load_weights(scheme)">
<% tile = lib["convolution/gpu_tile"] %>
% for load in range(scheme.loads):
const ${tile.holder(scheme.weights, scheme.load_size)} stored${load} = ${tile.fetch(scheme.weights, scheme.load_size, "weights")};
${lib["convolution/gpu_direct"].skip_weights(scheme, 1)}
% endfor
</%def>

## Adds those to the sums, from a variable for each pixel from `first` on.
<%def name="multiply(scheme, operands, first=0)">
${lib["convolution/gpu_tile"].accumulate(scheme, operands, [f"stored{it}" for it in range(scheme.loads)], first=first)}
</%def>

<%def name="multiply_step(scheme, operands)">
{
    ${lib["convolution/gpu_direct"].load_weights(scheme)}
    ${lib["convolution/gpu_direct"].multiply(scheme, operands)}
}
</%def>

## Adds up the slices, and stores the pixels from `out_pixel` on, which lie `distance` elements apart in y.
<%def name="finish_row(scheme, shape, grain, formula, distance)">
<% tile, S, start = lib["convolution/gpu_tile"], f"{ctype(scheme.sums)}4", "out_pixel * pitch + channel" %>
${tile.settle(scheme, shape)}
% if shape.slices == 1:
<% outputs = [(f"sum{p}_0", "true", (start, *[distance] * p)) for p in range(shape.pixels)] %>\
${tile.finish(scheme, grain, formula, outputs, starts_corrected(dtypes, scheme, shape, grain))}
% else:
__local ${S} slice_sums[${shape.slices}][${shape.pixels}][${shape.columns * shape.rows}];
    % for p in range(shape.pixels):
slice_sums[slice][${p}][member] = sum${p}_0;
    % endfor
barrier(CLK_LOCAL_MEM_FENCE);
if (tile == wanted_tile && column == wanted_column && slice < ${shape.pixels}) {
<% outputs = [] %>\
    % for turn in range(0, shape.pixels, shape.slices):
<%
    is_ragged = turn and turn + shape.slices > shape.pixels
    exists = f"slice + {turn} < {shape.pixels}" if is_ragged else "true"
    outputs.append((f"whole{turn}", exists, (f"{start} + own{turn} * {distance}",)))
%>\
    const int own${turn} = ${exists} ? slice + ${turn} : slice;
    ${S} whole${turn} = slice_sums[0][own${turn}][member];
    #pragma unroll 8
    for (int other = 1; other < ${shape.slices}; other++) whole${turn} += slice_sums[other][own${turn}][member];
    % endfor
    ${tile.finish(scheme, grain, formula, outputs)}
}
% endif
</%def>
