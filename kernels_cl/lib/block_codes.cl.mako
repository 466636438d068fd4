## The 8-bit codes of blocks of floats, as the task QuantizeBlocks has them.

## Quantizes the blocks of `source` numbered from `start` up to `end`. The first is `first_block` of `first_row`.
## A CPU takes several `together`: their divisions then share a vector.
<%def name="quantize(source, block_size, start, end, first_row, first_block)">
<%
    lanes, together = (16, 8) if target.is_cpu else (4, 1)
    N, G = Lanes(lanes), Lanes(together)
    loaded = lib.memory.load("float", N, f"{source} + number * {block_size} + at", aligned=True)

    def own(vector):
        return f"((float *)&{vector})[number - first]" if together > 1 else vector
%>\
int row = ${first_row}, block = ${first_block};
for (int first = ${start}; first < ${end}; first += ${together}) {
    const int last = ${end} - first < ${together} ? ${end} : first + ${together};
    float${G} reaches = 0.0f;
    #pragma unroll 1
    for (int number = first; number < last; number++) {
        float${N} highs = 0.0f;
        for (int at = 0; at < ${block_size}; at += ${lanes}) {
            const float${N} magnitudes = as_float${N}(as_int${N}(${loaded}) & INT_MAX);
            highs = magnitudes > highs ? magnitudes : highs;
        }
        ${own("reaches")} = ${fn.hybrid.extreme_lane(N, ">")}(highs);
    }
    // No grid is finer than the least normal float, since its inverse would overflow.
    const float${G} greatest = 127.0f, reach = reaches > greatest * FLT_MIN ? reaches : greatest * FLT_MIN;
    const float${G} steps = ${lib.hybrid.divided(G, "reach", "greatest")};
    const float${G} inverses = ${lib.hybrid.divided(G, "greatest", "reach")};
    #pragma unroll 1
    for (int number = first; number < last; number++) {
        float${N} total = 0.0f;
        for (int at = 0; at < ${block_size}; at += ${lanes}) {
            // Adding this rounds to even, and leaves the code in the low bits. A NaN reaches the total.
            const float${N} biased = ${loaded} * ${own("inverses")} + 0x1.8p23f;
            total += biased - 0x1.8p23f;
            ${lib.memory.write(dtypes["codes"], N, f"codes + number * {block_size} + at", f"as_int{N}(biased)", aligned=True)}
        }
        const float sum = ${" + ".join(f"total.s{it}" for it in range(N)) if N < 8 else f"{fn.simd.add_lanes('float')}(total.lo + total.hi)"};
        scales[block * rows + row] = sum == sum ? ${own("steps")} : sum;
        sums[number] = sum * factor * ${own("steps")};
        if (++block == blocks) block = 0, row++;
    }
}
</%def>
