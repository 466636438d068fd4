## A work-item quantizes `span` blocks, `together` at a time: their divisions then share a vector.
<%
    N, G = Lanes(lanes), Lanes(together)
    loaded = lib.memory.load("float", N, f"x + number * {block_size} + at", aligned=True)
%>\
const int start = item * span, end = rows * blocks - start < span ? rows * blocks : start + span;
${lib.index.split("start", "blocks", "first_row", "first_block")}
int row = first_row, block = first_block;
for (int first = start; first < end; first += ${together}) {
    const int last = end - first < ${together} ? end : first + ${together};
    union { float${G} all; float each[${together}]; } reaches = {0.0f}, steps, inverses;
    #pragma unroll 1
    for (int number = first; number < last; number++) {
        float${N} highs = 0.0f;
        for (int at = 0; at < ${block_size}; at += ${lanes}) {
            const float${N} magnitudes = as_float${N}(as_int${N}(${loaded}) & INT_MAX);
            highs = magnitudes > highs ? magnitudes : highs;
        }
        reaches.each[${"number - first" if together > 1 else 0}] = ${fn.hybrid.extreme_lane(N, ">")}(highs);
    }
    // No grid is finer than the least normal float, since its inverse would overflow.
    const float${G} greatest = 127.0f, reach = reaches.all > greatest * FLT_MIN ? reaches.all : greatest * FLT_MIN;
    steps.all = ${lib.hybrid.divided(G, "reach", "greatest")};
    inverses.all = ${lib.hybrid.divided(G, "greatest", "reach")};
    #pragma unroll 1
    for (int number = first; number < last; number++) {
        const int own = ${"number - first" if together > 1 else 0};
        float${N} total = 0.0f;
        for (int at = 0; at < ${block_size}; at += ${lanes}) {
            // Adding this rounds to even, and leaves the code in the low bits. A NaN reaches the total.
            const float${N} biased = ${loaded} * inverses.each[own] + 0x1.8p23f;
            total += biased - 0x1.8p23f;
            ${lib.memory.write(dtypes["codes"], N, f"codes + number * {block_size} + at", f"as_int{N}(biased)", aligned=True)}
        }
        const float sum = ${" + ".join(f"total.s{it}" for it in range(N)) if N < 8 else f"{fn.simd.add_lanes('float')}(total.lo + total.hi)"};
        scales[block * rows + row] = sum == sum ? steps.each[own] : sum;
        sums[number] = sum * factor * steps.each[own];
        if (++block == blocks) block = 0, row++;
    }
}
