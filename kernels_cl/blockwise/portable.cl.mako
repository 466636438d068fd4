## One output for each work-item. Neighbours read neighbouring words.
<%def name="weight(k)">(as_int(bits << ${28 - k // 2 * 4 - k % 2 * 16}) >> 28)</%def>\
const int row = (first + item) / filters, filter = first + item - row * filters;
const int lane = filter % ${tile}, start = (filter - lane) * blocks;
words += start * ${-(-block_size // 8)} + lane;
scales += start + lane;
codes += row * depth;
float total = 0.0f;
for (int block = 0; block < blocks; block++) {
    int sum = 0;
% for count, repeats in ((8, block_size // 8), (block_size % 8, 1)):
    % if count and repeats:
    for (int k = 0; k < ${repeats}; k++, words += ${tile}, codes += ${count}) {
        const uint bits = *words;
        const short8 some = ${lib.memory.load("short", Lanes(8), "codes", count, aligned=not block_size % 8)};
        % for k in range(count):
        sum += some.s${k} * ${weight(k)};
        % endfor
    }
    % endif
% endfor
    total += sum * scales[block * ${tile}];
}
const float result = total * row_scales[row]${" + bias[filter]" if "bias" in dtypes else ""};
y[first + item] = ${lib["primitives/basic"].clamp(Lanes(1), "result", "low", "high")};
