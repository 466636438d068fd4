## The CPU's register tile: `tile.rows` by `tile.vectors` sums, named sum<row>_<vector>.

## The vector type that is multiplied, which holds `tile.pack` elements in each lane.
<%def name="word(tile)">${"float" if tile.pack == 1 else "int"}</%def>

## Adds `count` steps to the sums. Row r is read from the pointer a<r>, and `w` advances through the weights.
<%def name="multiply(tile, count, space)">
<%
    W = lib["convolution/cpu_tile"].word(tile)
    if tile.along_depth:
        multiply_add = fn.simd.multiply_add() if tile.pack == 1 else fn.simd.dot_pairs()
    else:
        multiply_add = fn.simd.multiply_word(tile.pack)
%>\
#pragma nounroll
for (long k = 0; k < ${count}; k += ${tile.stride}, w += ${8 * tile.vectors}) {
% for v in range(tile.vectors):
    const ${W}8 w${v} = ${lib.memory.load(W, Lanes(8), f"w + {8 * v}")};
% endfor
% for r in range(tile.rows):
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
