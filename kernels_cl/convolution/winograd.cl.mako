## Winograd's F(2x2, 3x3): a patch of 2x2 outputs takes 16 products for each channel, where the plain sum takes 36.
## A work-item transforms the 4x4 inputs of a block of patches. For each tile of filters it then computes one
## matrix product for each of the 16 positions, and transforms those back.
##
## With dilation, a patch's inputs and outputs are that far apart. Integer weights are scaled by 4, so that they
## stay whole and every sum is exact. Floats are checked by winograd_guard.
<%!
    from clbackend.kernels.convolution.winograd_form import BACKWARD, FORWARD, PROBED_COLUMNS
%>\
<%namespace name="working" file="/lib/scratch.cl.mako"/>
<%
    R, V, width = range(tile.rows), range(tile.vectors), tile.width
    tiling, guard, X = lib["convolution/cpu_tile"], fn["convolution/winograd_guard"], ctype(dtypes["x"])
    W = tiling.word(tile)
    is_float = W == "float"
    S, N, L = "float" if is_float else "short", Lanes(input_lanes * tile.pack), Lanes(tile.lanes)
    # Partial sums of integers may wrap.
    U = "float" if is_float else "uint"
    clamp = lib["primitives/basic"].clamp
%>
## Points `from` at the 16 pixels of the patch whose first output is at (out_y, out_x).
<%def name="locate_inputs()">
const int top = out_y - pad_y, left = out_x - pad_x;
__global const ${X} *const corner = x + ((image * height + top) * (ptrdiff_t)width + left) * depth;
const ptrdiff_t down = dilation_y * (ptrdiff_t)width * depth, across = dilation_x * (ptrdiff_t)depth;
if (patch < own_patches && top >= 0 && left >= 0 && top + 3 * dilation_y < height && left + 3 * dilation_x < width) {
% for at in range(16):
    from[${at}] = corner + ${at // 4} * down + ${at % 4} * across;
% endfor
} else {
    #pragma clang loop vectorize(disable) unroll(disable)
    for (int at = 0; at < 16; at++) {
        const uint in_y = top + at / 4 * dilation_y, in_x = left + at % 4 * dilation_x;
        const bool inside = in_y < (uint)height && in_x < (uint)width && patch < own_patches;
        from[at] = inside ? corner + at / 4 * down + at % 4 * across : zeros;
    }
}
</%def>

<%def name="transform_inputs()">
% if is_float:
float${N} squares0 = 0.0f, squares1 = 0.0f, squares2 = 0.0f;
% endif
// The last vector overlaps the one before it.
#pragma nounroll
for (ptrdiff_t next = 0; next < depth; next += ${N}) {
    const ptrdiff_t channel = next < depth - ${N} ? next : depth - ${N};
    ${space} ${S} *to = staged + patch * steps * ${tile.pack} + channel;
% for i in range(4):
    % for j in range(4):
    const ${S}${N} d${i}${j} = ${lib.memory.convert(S, N, lib.memory.load(X, N, f"from[{4 * i + j}] + channel"))};
        % if is_float:
<% squares = f"squares{(4 * i + j) % 3}" %>\
    ${squares} = ${fn.simd.multiply_add(N)}(${squares}, d${i}${j}, d${i}${j});
        % endif
    % endfor
    % for j, (a, sign, b) in enumerate(FORWARD):
    const ${S}${N} r${i}${j} = d${i}${a} ${sign} d${i}${b};
    % endfor
% endfor
% for i, (a, sign, b) in enumerate(FORWARD):
    % for j in range(4):
    ## The zero point cancels everywhere but in the one position that is a plain sum.
<% zero = " - (short)(4 * x_zero)" if not is_float and i == j == 1 else "" %>\
    ${lib.memory.store(S, N, "to", f"r{a}{j} {sign} r{b}{j}{zero}", space=space)}
    to += plane * ${tile.pack};
    % endfor
% endfor
}
% if is_float:
## In the padding, we probe the nearest real pixel.
    % for i, j in enumerate(PROBED_COLUMNS):
__global const float *probe${i} = from[${4 * i + j}];
if (probe${i} == zeros) {
    const int in_y = top + ${i} * dilation_y, in_x = left + ${j} * dilation_x;
    const int near_y = ${clamp(1, "in_y", "0", "height - 1")};
    const int near_x = ${clamp(1, "in_x", "0", "width - 1")};
    if (patch < own_patches) probe${i} = x + ((image * height + near_y) * width + near_x) * depth;
}
    % endfor
const float${N} squares = squares0 + squares1 + squares2;
const float8 folded = ${"squares.lo + squares.hi" if N == 16 else "squares"};
norms[patch] = ${guard.patch_norm()}(folded, probe0, probe1, probe2, probe3, depth);
% endif
</%def>

## Fills `lanes` lanes of the patch's four `sums`, from lane `start` of the part on.
<%def name="transform_back(lanes, start)">
<% T = f"{U}{lanes}" %>\
{
% for j in range(4):
    % for i in range(4):
<% product = f"products + (patch * 16L + {4 * i + j}) * {width} + first + {start}" %>\
    const ${T} m${i}${j} = as_${T}(${lib.memory.load(W, lanes, product, space=space)});
    % endfor
    % for i in range(2):
    const ${T} t${i}${j} = ${BACKWARD[i].format(*(f"m{it}{j}" for it in range(4)))};
    % endfor
% endfor
<% results = [f"sums[{pixel}][{start // lanes}]" for pixel in range(4)] %>\
% for pixel, result in enumerate(results):
    ${result} = ${BACKWARD[pixel % 2].format(*(f"t{pixel // 2}{it}" for it in range(4)))};
% endfor
% if is_float:
    const ${T} limits = norms[patch] * ${lib.memory.load("float", lanes, f"gains + filter + first + {start}")};
    is_doubtful |= ${guard.any_doubtful(lanes)}(${", ".join(results)}, limits);
% endif
}
</%def>

<%def name="finish(count)">
<%
    lanes = Lanes(16 if count > 8 else 8)
    each = min(lanes, L)
%>\
${lib.formula.per_channel(formula, lanes, "filter + first", count)}
#pragma nounroll
for (int patch = 0; patch < own_patches; patch++) {
    ${U}${each} sums[4][${lanes // each}];
% if is_float:
    bool is_doubtful = false;
% endif
% for start in range(0, lanes, each):
    ${transform_back(each, start)}
% endfor
% if is_float:
    if (__builtin_expect(is_doubtful, 0))
        ${guard.mend()}(
            (float *)sums, ${lanes}, ${count}, output_at[patch], norms[patch],
            gains + filter + first, inputs[patch], plain_weights + (filter + first) * 9 * depth, depth);
% endif
    #pragma nounroll
    for (int pixel = 0; pixel < 4; pixel++) {
        if (output_at[patch][pixel] < 0) continue;
        const int at = output_at[patch][pixel] + filter + first;
<% result = f"({W}{lanes})({', '.join(f'as_{W}{each}(sums[pixel][{v}])' for v in range(lanes // each))})" %>\
        ${lib.formula.store(formula, lanes, "at", result if is_float else f"{result} >> 2", count)}
    }
}
</%def>
<%working:blocks>
const int patch_block = block % patch_blocks, tile_block = block / patch_blocks;
const int first_patch = patch_block * block_patches, patches_left = batch * grid_height * grid_width - first_patch;
const int own_patches = patches_left < block_patches ? patches_left : block_patches;
const int rounded_patches = (own_patches + ${tile.rows - 1}) / ${tile.rows} * ${tile.rows};
// A cache line more, so that the 16 positions do not compete for one set of the cache.
const ptrdiff_t plane = block_patches * steps + 16;
// [patch][position][filter], and then [position][patch][channel].
${space} ${W} *const products = (${space} void *)scratch;
${space} ${S} *const staged = (${space} ${S} *)(products + block_patches * ${16 * width});
__global const ${X} *inputs[${most_patches}][16];
int output_at[${most_patches}][4];
% if is_float:
float norms[${most_patches}];
% endif

int grid_x = first_patch % grid_width, grid_y = first_patch / grid_width % grid_height;
int image = first_patch / grid_width / grid_height;
for (int patch = 0; patch < rounded_patches; patch++) {
    const int out_y = first_rows[grid_y], out_x = first_columns[grid_x];
    __global const ${X} **const from = inputs[patch];
    ${locate_inputs()}
    ${transform_inputs()}
    const bool has_right = out_x + dilation_x < out_width, has_lower = out_y + dilation_y < out_height;
    if (patch < own_patches) {
        const int at = ((image * out_height + out_y) * out_width + out_x) * pitch;
        output_at[patch][0] = at;
        output_at[patch][1] = has_right ? at + dilation_x * pitch : -1;
        output_at[patch][2] = has_lower ? at + dilation_y * out_width * pitch : -1;
        output_at[patch][3] = has_right && has_lower ? at + (dilation_y * out_width + dilation_x) * pitch : -1;
    }
    if (++grid_x == grid_width) {
        grid_x = 0;
        if (++grid_y == grid_height) {
            grid_y = 0;
            image++;
        }
    }
}

const int first_tile = tile_block * block_tiles;
const int end_tile = tiles - first_tile < block_tiles ? tiles : first_tile + block_tiles;
// The next position's weights arrive from memory while this one's serve all the patches.
const int row_tiles = rounded_patches / ${tile.rows};
const ptrdiff_t ahead_step = (${4 * width} + row_tiles - 1) / row_tiles;
for (int own_tile = first_tile; own_tile < end_tile; own_tile++) {
    #pragma nounroll
    for (int position = 0; position < 16; position++) {
        __global const ${W} *const own_weights = (__global const ${W} *)weights + (own_tile * 16 + position) * steps * ${width};
        __global const uchar *ahead = (__global const uchar *)(own_weights + steps * ${width});
        for (int first_row = 0; first_row < own_patches; first_row += ${tile.rows}) {
            __global const ${W} *w = own_weights;
            ${W}${L} ${", ".join(f"sum{r}_{v} = 0" for r in R for v in V)};
            ${tiling.staged_rows(tile, space, "position * plane + first_row * steps")}
            ${tiling.multiply(tile, "steps", space, prefetches)}
% for r in R:
    % for v in V:
<% product = f"products + ((first_row + {r}) * 16L + position) * {width} + {L * v}" %>\
            ${lib.memory.store(W, L, product, f"sum{r}_{v}", space=space)}
    % endfor
% endfor
        }
    }
    const int filter = own_tile * ${width}, own_filters = own_tile < tiles - 1 ? ${width} : filters - filter;
    ${tiling.for_each_part(tile, parts, lambda count: capture(finish, count))}
}
</%working:blocks>
