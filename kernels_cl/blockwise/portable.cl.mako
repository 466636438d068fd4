## One output for each work-item. Neighbours read neighbouring words.
<%
    S, C = "float" if dtypes["codes"].kind == "f" else "int", ctype(dtypes["codes"])
    tile, N, size = packing.tile, Lanes(packing.per_word), packing.block_size
%>\
const int row = (first + item) / filters, filter = first + item - row * filters;
const int lane = filter % ${tile}, start = (filter - lane) * depth_blocks;
words += start * ${packing.block_words} + lane;
scales += start + lane;
codes += row * depth;
float total = 0.0f;
for (int block = 0; block < depth_blocks; block++) {
    ${S} sum = 0;
% for count, repeats in ((int(N), size // N), (size % N, 1)):
    % if count and repeats:
    for (int k = 0; k < ${repeats}; k++, words += ${tile}, codes += ${count}) {
        const uint bits = *words;
        const ${C}${N} some = ${lib.memory.load(C, N, "codes", count, aligned=not size % N)};
        % for k in range(count):
        sum += (${S})some.s${k} * ${lib.nibbles.weight("bits", k, packing.bits)};
        % endfor
    }
    % endif
% endfor
    total += sum${" * row_scales[block * rows + row]" if "row_scales" in dtypes else ""} * scales[block * ${tile}];
}
${lib.formula.finish(formula, Lanes(1), "first + item", "filter", "total")}
