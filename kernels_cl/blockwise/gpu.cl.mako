## A work-group has a tile of filters and `height` rows. Its `slices` take turns at the blocks and then add up,
## so that one row fills the device too. Neighbours read neighbouring words.
__local float totals[${height}][${slices}][${tile}];
const int lane = item % ${tile}, slice = item / ${tile} % ${slices}, group = first + item / ${tile * slices};
const int first_row = group % row_groups * ${height}, first_filter = group / row_groups * ${tile};
% for r in range(height):
__global const short *codes${r} = codes + min(first_row + ${r}, rows - 1) * depth;
float total${r} = 0.0f;
% endfor
for (int block = slice; block < blocks; block += ${slices}) {
    const int start = first_filter * blocks + block * ${tile};
    int ${", ".join(f"sum{r} = 0" for r in range(height))};
    for (int k = 0; k < ${words_per_block}; k++) {
        const uint bits = words[start * ${words_per_block} + k * ${tile} + lane];
        const int at = block * ${block_size} + k * 8;
% for r in range(height):
        const short8 some${r} = ${lib.memory.load("short", Lanes(8), f"codes{r} + at", aligned=True)};
% endfor
% for k in range(8):
        const int weight${k} = ${lib.nibbles.weight("bits", k)};
    % for r in range(height):
        sum${r} = mad24((int)some${r}.s${k}, weight${k}, sum${r});
    % endfor
% endfor
    }
    const float scale = scales[start + lane];
% for r in range(height):
    total${r} += sum${r} * scale;
% endfor
}
% for r in range(height):
totals[${r}][slice][lane] = total${r};
% endfor
barrier(CLK_LOCAL_MEM_FENCE);
if (slice < ${height} && first_row + slice < rows && first_filter + lane < filters) {
    const float total = ${" + ".join(f"totals[slice][{it}][lane]" for it in range(slices))};
    ${lib["blockwise/finish"].store("total", "first_row + slice", "first_filter + lane")}
}
