## Winograd's F(2x2, 3x3): a patch of 2x2 outputs takes 16 products for each channel, where the plain sum takes 36.
## A work-item transforms the 4x4 inputs of a block of patches. For each tile of filters it then computes one
## matrix product for each of the 16 positions, and transforms those back.
##
## With dilation, a patch's inputs and outputs are that far apart. Integer weights are scaled by 4, so that they
## stay whole and every sum is exact.
<%
    R, V, width = range(tile.rows), range(tile.vectors), tile.width
    tiling, X = lib["convolution/cpu_tile"], ctype(dtypes["x"])
    W = tiling.word(tile)
    S, N = ("float", Lanes(8)) if W == "float" else ("short", Lanes(16))
    # Partial sums of integers may wrap.
    U = "float8" if W == "float" else "uint8"
    forward = [(0, "-", 2), (1, "+", 2), (2, "-", 1), (1, "-", 3)]
    backward = ["{0} + {1} + {2}", "{1} - {2} - {3}"]
%>
<%def name="finish(count)">
% for first in range(0, count, 16):
<% lanes = Lanes(16 if count - first > 8 else 8) %>\
{
    ${lib.formula.per_channel(formula, lanes, f"filter + {first}", count - first)}
    #pragma nounroll
    for (int patch = 0; patch < own_patches; patch++) {
        ${U} sums[4][${lanes // 8}];
    % for v in range(lanes // 8):
        {
        % for j in range(4):
            const ${U} ${", ".join(f"m{i}{j} = as_{U}(products[patch][{4 * i + j}][{first // 8 + v}])" for i in range(4))};
            const ${U} ${", ".join(f"t{i}{j} = " + backward[i].format(*(f"m{it}{j}" for it in range(4))) for i in range(2))};
        % endfor
        % for pixel in range(4):
            sums[${pixel}][${v}] = ${backward[pixel % 2].format(*(f"t{pixel // 2}{it}" for it in range(4)))};
        % endfor
        }
    % endfor
        #pragma nounroll
        for (int pixel = 0; pixel < 4; pixel++) {
            if (output_at[patch][pixel] < 0) continue;
            const int at = output_at[patch][pixel] + filter + ${first};
<% result = f"({W}{lanes})({', '.join(f'as_{W}8(sums[pixel][{v}])' for v in range(lanes // 8))})" %>\
            ${lib.formula.store(formula, lanes, "at", result + " >> 2" * (W == "int"), count - first)}
        }
    }
}
% endfor
</%def>
const int patch_block = item % patch_blocks, tile_block = item / patch_blocks;
const int first_patch = patch_block * block_patches, patches_left = batch * grid_height * grid_width - first_patch;
const int own_patches = patches_left < block_patches ? patches_left : block_patches;
const int rounded_patches = (own_patches + ${tile.rows - 1}) / ${tile.rows} * ${tile.rows};
// A cache line more, so that the 16 positions do not compete for one set of the cache.
const ptrdiff_t plane = block_patches * steps + 16;
${S} staged[${capacity}] __attribute__((aligned(64)));
${W}8 products[${most_patches}][16][${tile.vectors}];
int output_at[${most_patches}][4];

int grid_x = first_patch % grid_width, grid_y = first_patch / grid_width % grid_height;
int image = first_patch / grid_width / grid_height;
for (int patch = 0; patch < rounded_patches; patch++) {
    const int out_y = first_rows[grid_y], out_x = first_columns[grid_x];
    __global const ${X} *from[16];
% for i in range(4):
    const int y${i} = out_y - pad_y + ${i} * dilation_y, x${i} = out_x - pad_x + ${i} * dilation_x;
% endfor
    __global const ${X} *const corner = x + ((image * height + y0) * (ptrdiff_t)width + x0) * depth;
    const ptrdiff_t down = dilation_y * (ptrdiff_t)width * depth, across = dilation_x * (ptrdiff_t)depth;
    if (patch < own_patches && y0 >= 0 && x0 >= 0 && y3 < height && x3 < width) {
% for at in range(16):
        from[${at}] = corner + ${at // 4} * down + ${at % 4} * across;
% endfor
    } else {
        #pragma clang loop vectorize(disable) unroll(disable)
        for (int at = 0; at < 16; at++) {
            const bool inside = (uint)(y0 + at / 4 * dilation_y) < (uint)height && (uint)(x0 + at % 4 * dilation_x) < (uint)width;
            from[at] = inside && patch < own_patches ? corner + at / 4 * down + at % 4 * across : zeros;
        }
    }
    // The last vector overlaps the one before it.
    #pragma nounroll
    for (ptrdiff_t next = 0; next < depth; next += ${N}) {
        const ptrdiff_t channel = next < depth - ${N} ? next : depth - ${N};
        ${S} *to = staged + patch * steps * ${tile.pack} + channel;
% for i in range(4):
        const ${S}${N} ${", ".join(f"d{i}{j} = " + lib.memory.convert(S, N, lib.memory.load(X, N, f"from[{4 * i + j}] + channel")) for j in range(4))};
        const ${S}${N} ${", ".join(f"r{i}{j} = d{i}{a} {sign} d{i}{b}" for j, (a, sign, b) in enumerate(forward))};
% endfor
% for i, (a, sign, b) in enumerate(forward):
    % for j in range(4):
        ## The zero point cancels everywhere but in the one position that is a plain sum.
        ${lib.memory.store(S, N, "to", f"r{a}{j} {sign} r{b}{j}" + " - (short)(4 * x_zero)" * (S == "short" and i == j == 1), space="")}
        to += plane * ${tile.pack};
    % endfor
% endfor
    }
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
for (int own_tile = first_tile; own_tile < end_tile; own_tile++) {
    #pragma nounroll
    for (int position = 0; position < 16; position++)
        for (int first_row = 0; first_row < own_patches; first_row += ${tile.rows}) {
            __global const ${W} *w = (__global const ${W} *)weights + (own_tile * 16 + position) * steps * ${width};
            ${W}8 ${", ".join(f"sum{r}_{v} = 0" for r in R for v in V)};
            ${tiling.staged_rows(tile, f"(const {W} *)staged + position * plane + first_row * steps")}
            ${tiling.multiply(tile, "steps")}
% for r in R:
    % for v in V:
            products[first_row + ${r}][position][${v}] = sum${r}_${v};
    % endfor
% endfor
        }
    const int filter = own_tile * ${width};
    ${tiling.for_own_filters(tile, last_tile, single_tile, lambda count: capture(finish, count))}
}
