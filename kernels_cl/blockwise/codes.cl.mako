## A work-item quantizes `span` blocks.
const int start = item * span, end = rows * blocks - start < span ? rows * blocks : start + span;
${lib.index.split("start", "blocks", "first_row", "first_block")}
${lib.block_codes.quantize("x", block_size, "start", "end", "first_row", "first_block")}
