## One output for each work-item. Neighbours read neighbouring words.
<% S = "float" if dtypes["codes"].kind == "f" else "int" %>\
const int row = (first + item) / filters, filter = first + item - row * filters;
const int lane = filter % ${tile}, start = (filter - lane) * blocks;
words += start * ${words_per_block} + lane;
scales += start + lane;
codes += row * depth;
float total = 0.0f;
for (int block = 0; block < blocks; block++) {
    ${S} sum = 0;
% for count, repeats in ((8, block_size // 8), (block_size % 8, 1)):
    % if count and repeats:
    for (int k = 0; k < ${repeats}; k++, words += ${tile}, codes += ${count}) {
        const uint bits = *words;
        const ${ctype(dtypes["codes"])}8 some = ${lib.memory.load(ctype(dtypes["codes"]), Lanes(8), "codes", count, aligned=not block_size % 8)};
        % for k in range(count):
        sum += (${S})some.s${k} * ${lib.nibbles.weight("bits", k)};
        % endfor
    }
    % endif
% endfor
    total += sum * scales[block * ${tile}];
}
${lib.formula.finish(formula, Lanes(1), "first + item", "filter", "total")}
