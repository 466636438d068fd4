## The CPU's register tile: `tile.rows` by `tile.vectors` sums, named sum<row>_<vector>.

## The vector type that is multiplied, which holds `tile.pack` elements in each lane.
<%def name="word(tile)">${"float" if tile.pack == 1 else "int"}</%def>

## The words of weights that one step of the sum has.
<%def name="step_words(tile)">${tile.width * (tile.pack * tile.weight_bits or 32) // 32}</%def>

## Declares w<vector> from the weights at `w`. Narrow ones are laid out by `layout_of`, in cpu_layout.py.
<%def name="load_weights(tile, W)">
<% sixteen, bytes_at = Lanes(16), "(__global const uchar *)w" %>\
% if tile.weight_bits == 4 and tile.pack == 4:
const uint8 nibbles = as_uint8(${lib.memory.load("int", Lanes(8), "w")});
    % for v, nibble in enumerate(("nibbles", "nibbles >> 4")):
const int8 w${v} = as_int8((((${nibble}) & 0x0f0f0f0fu) + 0x78787878u) ^ 0x80808080u);
    % endfor
% elif tile.weight_bits == 4:
const short16 nibbles = ${lib.memory.convert("short", sixteen, lib.memory.load("uchar", sixteen, bytes_at))};
const int8 w0 = as_int8((nibbles & (short)15) - (short)8), w1 = as_int8((nibbles >> (short)4) - (short)8);
% else:
    % for v in range(tile.vectors):
        % if tile.weight_bits:
<% stored = lib.memory.convert("short", sixteen, lib.memory.load("char", sixteen, f"w + {4 * v}")) %>\
const int8 w${v} = as_int8(${stored}${" - (short)stored_zero" * ("stored_zero" in dtypes)});
        % else:
const ${W}8 w${v} = ${lib.memory.load(W, Lanes(8), f"w + {8 * v}")};
        % endif
    % endfor
% endif
</%def>

## Adds `count` steps to the sums. Row r is read from the pointer a<r>, and `w` advances through the weights.
## A tile with `fewer_rows` needs `own_rows`, and leaves the sums of further rows as they are.
## With `prefetches`, it also fetches the lines from `ahead` on, which moves by `ahead_step` bytes for each pass.
<%def name="multiply(tile, count, space, prefetches=False)">
% for rows in tile.fewer_rows:
if (own_rows <= ${rows})
    ${lib["convolution/cpu_tile"].multiply_rows(tile, rows, count, space, prefetches)}
else
% endfor
${lib["convolution/cpu_tile"].multiply_rows(tile, tile.rows, count, space, prefetches)}
</%def>

<%def name="multiply_rows(tile, rows, count, space, prefetches)">
<%
    tiling = lib["convolution/cpu_tile"]
    W = tiling.word(tile)
    if tile.along_depth:
        multiply_add = fn.simd.multiply_add() if tile.pack == 1 else fn.simd.dot_pairs()
    else:
        multiply_add = fn.simd.multiply_word(tile.pack)
    unrolled = tile.unrolled if rows == tile.rows else 1
    between_fetches = min(unrolled, 2)
%>\
{
#pragma nounroll
for (long first = 0; first < ${count}; first += ${tile.stride * unrolled})
#pragma unroll
for (int pass = 0; pass < ${unrolled}; pass++, w += ${tile.stride * int(tiling.step_words(tile))}) {
    const long k = first + pass * ${tile.stride};
    ${tiling.load_weights(tile, W)}
% if prefetches:
    if (pass % ${between_fetches} == 0) {
        ${fn.simd.prefetch()}(ahead);
        ahead += ahead_step * ${between_fetches};
    }
% endif
% for r in range(rows):
    % if tile.along_depth:
    const ${W}8 x${r} = ${lib.memory.load(W, Lanes(8), f"a{r} + k", space=space)};
    % else:
    const ${W} x${r} = a${r}[k];
    % endif
    % for v in range(tile.vectors):
    sum${r}_${v} = ${multiply_add}(sum${r}_${v}, x${r}, w${v});
    % endfor
% endfor
}
}
</%def>

## Declares the row pointers, for rows of `steps` words each from word `first` of `staged` on.
<%def name="staged_rows(tile, space, first)">
<% pointer = f"{space} const {'float' if tile.pack == 1 else fn.simd.aliasing_int()} *" %>\
% for r in range(tile.rows):
${pointer}a${r} = (${pointer})staged + ${first} + ${r} * steps;
% endfor
</%def>

## The text of `finish(count)` for the filters that `own_tile` has; the last tile has only `last_tile`.
<%def name="for_own_filters(tile, last_tile, single_tile, finish)">
% if last_tile == tile.width or single_tile:
${finish(last_tile)}
% else:
if (own_tile < tiles - 1) {
    ${finish(tile.width)}
} else {
    ${finish(last_tile)}
}
% endif
</%def>
