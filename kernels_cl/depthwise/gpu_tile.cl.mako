## A tile of neighbouring outputs of one row, by `lanes` channels, for each work-item. Neighbouring work-items take
## neighbouring channels, so accesses coalesce. The last tile of a row overlaps the one before it.

## Declares its first `channel`, what lib/walk.cl.mako needs, and the index `at` of its first output.
<%def name="find(walk, lanes)">
${lib.index.split("first + item", "blocks", "tile", "block")}
${lib.index.split("tile", "tiles", "line", "tile_x")}
${lib.index.split("line", "out_height", "image", "out_y")}
const int channel = block * ${lanes}, out_x = min(tile_x * ${walk.pixels}, out_width - ${walk.pixels});
const int top = out_y * stride_y - pad_y, left = out_x * stride_x - pad_x;
const int origin = image * height * width * channels + channel;
const int at = (line * out_width + out_x) * channels + channel;
</%def>

## What must be added to the sums, as a vector of `A`.
<%def name="correction(A, N)">
% if "corrections" in dtypes:
${lib.memory.load(A, N, lib.memory.after(A, "corrections", "channel"), aligned=True)}
% else:
((${A}${N})(0))
% endif
</%def>
