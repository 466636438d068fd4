## A work-item takes a block of output pixels and a range of filter tiles, within one group and one phase.
## It first gathers what those pixels read (cpu_gather). Then, for a run of pixels at a time, it computes a tile's
## sums (cpu_sums) and finishes them. Taking all filters for a few pixels first is no faster.
<%namespace name="working" file="/lib/scratch.cl.mako"/>
<%
    tiling, summing, width = lib["convolution/cpu_tile"], fn["convolution/cpu_sums"], tile.width
    W, has_weights_zero, has_stored_zero = tiling.word(tile), "weights_zero" in dtypes, "stored_zero" in dtypes
    step_words, run_rows = int(tiling.step_words(tile)), 32 // tile.rows * tile.rows
    own_finish = finish_along_depth if tile.along_depth else finish
%>
## Declares total<own_filter>. Floats that overflow are summed again: lanes may do so where the reference does not.
<%def name="add_along_depth(own_filter)">
${W} total${own_filter} = ${fn.simd.add_lanes(W)}(sums[row][${own_filter}]);
% if W == "float":
if (__builtin_expect(total${own_filter} - total${own_filter} != 0.0f, 0)) {
    __global const float *const own_weights = weights + slot * slot_steps * ${width} + ${8 * own_filter};
    float sum = 0.0f;
    // Intel's compiler would split this sum over lanes too.
    #pragma clang loop vectorize(disable) interleave(disable) unroll(disable)
    for (int k = 0; k < taps_y * taps_x * depth; k++) {
    % if gathering.in_place:
        const float element = sources[k / depth * block_pixels + first_row + row][k % depth];
    % else:
        const float element = staged[(first_row + row) * steps + k];
    % endif
        sum += element * own_weights[(k & -8) * ${width} + (k & 7)];
    }
    total${own_filter} = sum;
}
% endif
</%def>

<%def name="finish_along_depth(count)">
<% N = Lanes(4 if count == 3 else count) %>\
${lib.formula.per_channel(formula, N, "filter", count)}
#pragma nounroll
for (int row = 0; row < own_rows; row++) {
% for it in range(count):
    ${add_along_depth(it)}
% endfor
<% totals = ", ".join(f"total{it}" if it < count else "0" for it in range(N)) %>\
    const int at = ${"output_at[first_row + row]" if transposed else "(first_pixel + first_row + row) * pitch"} + filter;
    ${lib.formula.store(formula, N, "at", f"({W}{N})({totals})", count)}
}
</%def>

<%def name="finish(count)">
<%
    arguments = [f"(const {W} *)sums + first", str(width), "own_rows", "filter + first"]
    arguments += ["output_at + first_row"] if transposed else ["first_pixel + first_row", "pitch"]
    arguments += ["pixel_terms + first_row"] * has_weights_zero + ["y"] + [it[0] for it in operands]
    finish_rows = summing.finish_rows(formula, operands, dtypes["y"], W, count, transposed, has_weights_zero)
%>\
${finish_rows}(${", ".join(arguments)});
</%def>
<%working:blocks>
const int pixel_block = block / pixel_period % pixel_blocks, tile_block = block / tile_period % tile_blocks;
% if transposed:
const int group = block / pixel_blocks / tile_blocks % groups, phase = block / pixel_blocks / tile_blocks / groups;
${lib["convolution/cpu_gather"].phase()}
% else:
const int group = block / pixel_blocks / tile_blocks, phase = 0;
const int taps_y = ${taps[0]}, taps_x = ${taps[1]};
const int grid_height = out_height, grid_width = out_width, step_y = stride_y, step_x = stride_x;
const int before_y = pad_y, before_x = pad_x;
% endif
const int pixels = batch * grid_height * grid_width, all_row_tiles = (pixels + ${tile.rows - 1}) / ${tile.rows};
${lib.index.share("row_tile", "all_row_tiles", "pixel_block", "pixel_blocks")}
if (first_row_tile == end_row_tile) continue;
const int first_pixel = first_row_tile * ${tile.rows};
const int own_pixels = (end_row_tile < all_row_tiles ? end_row_tile * ${tile.rows} : pixels) - first_pixel;
<% pass_terms = tile.pack * tile.stride %>\
const int steps = (taps_y * taps_x * depth + ${pass_terms - 1}) / ${pass_terms} * ${tile.stride};
${lib["convolution/cpu_gather"].gather(gathering, tile, transposed, space)}
% if has_weights_zero:
uint pixel_terms[${gathering.most_pixels}];
${summing.pixel_terms(space)}(
    pixel_terms, staged, own_pixels, steps, taps_y * taps_x * depth, x_zero - shift, weights_zero);
% endif

% if prefetches:
// The next tile's weights arrive from memory while this tile's serve all the rows.
const int row_tiles = (own_pixels + ${tile.rows - 1}) / ${tile.rows};
const ptrdiff_t ahead_step = (${4 * step_words * tile.stride} + row_tiles - 1) / row_tiles;
% endif
${lib.index.share("tile", "tiles", "tile_block", "tile_blocks")}
for (int own_tile = first_tile; own_tile < end_tile; own_tile++) {
    const int slot = (phase * groups + group) * tiles + own_tile;
    const int filter = group * (filters / groups) + own_tile * ${width};
    const int own_filters = own_tile < tiles - 1 ? ${width} : filters / groups - own_tile * ${width};
    __global const ${W} *const tile_weights = (__global const ${W} *)weights + slot * slot_steps * ${step_words};
% if prefetches:
    __global const uchar *ahead = (__global const uchar *)(tile_weights + slot_steps * ${step_words}L);
% endif
    for (int first_row = 0; first_row < own_pixels; first_row += ${run_rows}) {
        const int own_rows = own_pixels - first_row < ${run_rows} ? own_pixels - first_row : ${run_rows};
% if dtypes["y"].itemsize == 4 and not (transposed or finishes_in_registers):
        // What the finish touches arrives while we sum. Bytes take too few lines for that to pay.
        #pragma nounroll
        for (int row = 0; row < own_rows; row++) {
            const ptrdiff_t at = (first_pixel + first_row + row) * pitch + filter;
    % for it in ["y", *(f"{line.name}_in" for line in formula if line.kind == "flat")]:
        % for first in range(0, width, 64 // dtypes[it].itemsize):
            ${fn.simd.prefetch(to_write=it == "y")}(${it} + at + ${first});
        % endfor
    % endfor
        }
% endif
        ${W}${tile.lanes} sums[${run_rows}][${tile.vectors}];
<%
    arguments = ["sums", "own_rows", "tile_weights"]
    if gathering.in_place:
        arguments += ["sources + first_row", "block_pixels", "taps_y * taps_x", "depth"]
    else:
        arguments += [f"staged + first_row * steps * {tile.pack}", "steps"]
    arguments += [f"corrections + slot * {width}"] * (tile.pack == 4) + ["stored_zero"] * has_stored_zero
    arguments += ["&ahead", "ahead_step"] * prefetches
    if finishes_in_registers:
        arguments += [f"own_filters == {width}", "filter", "(first_pixel + first_row) * pitch + filter", "pitch", "y"]
        arguments += [it[0] for it in operands]
    epilogue = (formula, operands, dtypes["y"]) if finishes_in_registers else None
%>\
        ${summing.sum_rows(tile, space, gathering.in_place, has_stored_zero, prefetches, epilogue)}(${", ".join(arguments)});
% if finishes_in_registers:
        if (own_filters == ${width}) continue;
% endif
        ${tiling.for_each_part(tile, parts, lambda count: capture(own_finish, count))}
    }
}
</%working:blocks>
