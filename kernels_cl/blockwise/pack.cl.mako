## One word of weights that are not constant. Padding is zero.
<% tile, words_per_block, block_size = packing.tile, packing.block_words, packing.block_size %>\
const int line = item / ${tile}, word = line % ${words_per_block}, tile_block = line / ${words_per_block};
const int filter = tile_block / depth_blocks * ${tile} + item % ${tile}, block = tile_block % depth_blocks;
uint bits = 0;
if (filter < filters) {
    weights += (filter * depth_blocks + block) * ${block_size} + word * 8;
% for k in range(8):
    if (word * 8 + ${k} < ${block_size}) bits |= ${lib.nibbles.placed(f"weights[{k}]", k)};
% endfor
}
words[item] = as_int(bits);
