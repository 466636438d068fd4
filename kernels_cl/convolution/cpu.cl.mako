## A work-item takes a block of output pixels and a range of filter tiles, within one group and one phase.
## It first gathers what those pixels read (cpu_gather), then multiplies `tile.rows` of them at a time.
<%namespace name="working" file="/lib/scratch.cl.mako"/>
<%
    R, V = range(tile.rows), range(tile.vectors)
    tiling, width = lib["convolution/cpu_tile"], tile.width
    W, has_weights_zero = tiling.word(tile), "weights_zero" in dtypes
    L = Lanes(tile.lanes)
    step_bytes = 4 * int(tiling.step_words(tile))
%>
## Declares `pixel_terms`: the weights' zero point times the sum of each pixel's centred inputs. It may wrap.
<%def name="sum_pixels()">
<% dot, N = fn.simd.dot_quads(Lanes(8)), Lanes(8) %>\
uint pixel_terms[${gathering.most_pixels}];
{
    const int terms = taps_y * taps_x * depth, last = terms & -32;
    const char16 places = (char16)(${", ".join(map(str, range(16)))}), rest = (char16)(terms - last);
    const int8 last_ones = (int8)(as_int4(places < rest), as_int4(places + (char)16 < rest)) & 0x01010101;
    const uint zeros = terms * (uint)(x_zero - shift);
    #pragma nounroll
    for (int pixel = 0; pixel < own_pixels; pixel++) {
        ${space} const uchar *const row = staged + pixel * steps * 4;
        int8 sums = ${dot}(0, ${lib.memory.load("int", N, "row + last", space=space)}, last_ones);
        #pragma nounroll
        for (int at = 0; at < last; at += 32)
            sums = ${dot}(sums, ${lib.memory.load("int", N, "row + at", space=space)}, 0x01010101);
        pixel_terms[pixel] = (${fn.simd.add_lanes("int")}(sums) - zeros) * weights_zero;
    }
}
</%def>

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

<%def name="finish(count)">
<% N = Lanes((4 if count == 3 else count) if tile.along_depth else 16 if count > 8 else 8) %>\
${lib.formula.per_channel(formula, N, "filter + first", count)}
#pragma nounroll
for (int row = 0; row < own_rows; row++) {
% if tile.along_depth:
    % for it in range(count):
    ${add_along_depth(it)}
    % endfor
<% result = f"({W}{N})({', '.join(f'total{it}' if it < count else '0' for it in range(N))})" %>\
% else:
<% result = lib.memory.load(W, N, f"(const {W} *)sums[row] + first", space="__private") %>\
% endif
<%
    pixel_at = "output_at[first_row + row]" if transposed else "(first_pixel + first_row + row) * pitch"
    if has_weights_zero:
        result = f"as_int{N}(as_uint{N}({result}) - pixel_terms[first_row + row])"
%>\
    const int at = ${pixel_at} + filter + first;
    ${lib.formula.store(formula, N, "at", result, count)}
}
</%def>
<%working:blocks>
const int pixel_block = block % pixel_blocks, tile_block = block / pixel_blocks % tile_blocks;
% if transposed:
const int group = block / pixel_blocks / tile_blocks % groups, phase = block / pixel_blocks / tile_blocks / groups;
${lib["convolution/cpu_gather"].phase()}
% else:
const int group = block / pixel_blocks / tile_blocks, phase = 0;
const int taps_y = ${taps[0]}, taps_x = ${taps[1]};
const int grid_height = out_height, grid_width = out_width, step_y = stride_y, step_x = stride_x;
const int before_y = pad_y, before_x = pad_x;
% endif
const int first_pixel = pixel_block * block_pixels;
const int pixels_left = batch * grid_height * grid_width - first_pixel;
if (pixels_left <= 0) continue;
const int own_pixels = pixels_left < block_pixels ? pixels_left : block_pixels;
<% pass_terms = tile.pack * tile.stride %>\
const int steps = (taps_y * taps_x * depth + ${pass_terms - 1}) / ${pass_terms} * ${tile.stride};
${lib["convolution/cpu_gather"].gather(gathering, tile, transposed, space)}
% if has_weights_zero:
${sum_pixels()}
% endif

% if prefetches:
// The next tile's weights arrive from memory while this tile's serve all the rows.
const int row_tiles = (own_pixels + ${tile.rows - 1}) / ${tile.rows};
const ptrdiff_t ahead_step = (${step_bytes * tile.stride} + row_tiles - 1) / row_tiles;
% endif
const int first_tile = tile_block * block_tiles;
const int end_tile = tiles - first_tile < block_tiles ? tiles : first_tile + block_tiles;
for (int own_tile = first_tile; own_tile < end_tile; own_tile++) {
    const int slot = (phase * groups + group) * tiles + own_tile;
    const int filter = group * (filters / groups) + own_tile * ${width};
    const int own_filters = own_tile < tiles - 1 ? ${width} : filters / groups - own_tile * ${width};
% if prefetches:
    __global const uchar *ahead = (__global const uchar *)weights + (slot + 1L) * slot_steps * ${step_bytes};
% endif
    for (int first_row = 0; first_row < own_pixels; first_row += ${tile.rows}) {
        const int own_rows = own_pixels - first_row < ${tile.rows} ? own_pixels - first_row : ${tile.rows};
        __global const ${W} *w = (__global const ${W} *)weights + slot * slot_steps * ${tiling.step_words(tile)};
% for v in V:
<% start = lib.memory.load("int", L, f"corrections + slot * {width} + {L * v}") if tile.pack == 4 else 0 %>\
        ${W}${L} ${", ".join(f"sum{r}_{v} = {start}" for r in R)};
% endfor
% if gathering.in_place:
        for (int tap = 0; tap < taps_y * taps_x; tap++) {
    % for r in R:
            __global const float *a${r} = sources[tap * block_pixels + first_row + ${r}];
    % endfor
            ${tiling.multiply(tile, "depth", "__global", prefetches)}
        }
% else:
        ${tiling.staged_rows(tile, space, "first_row * steps")}
        ${tiling.multiply(tile, "steps", space, prefetches)}
% endif
        const ${W}${L} sums[${tile.rows}][${tile.vectors}] = {
% for r in R:
            {${", ".join(f"sum{r}_{v}" for v in V)}},
% endfor
        };
        ${fn.simd.keep_in_memory()}(sums);
        ${tiling.for_each_part(tile, parts, lambda count: capture(finish, count))}
    }
}
</%working:blocks>
