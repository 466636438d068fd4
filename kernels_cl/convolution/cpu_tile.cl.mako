## The CPU's register tile: `tile.rows` by `tile.vectors` sums, named sum<row>_<vector>.

## The vector type that is multiplied, which holds `tile.pack` elements in each lane.
<%def name="word(tile)">${"float" if tile.pack == 1 or tile.has_float_pairs else "int"}</%def>

## The words of weights that one step of the sum has.
<%def name="step_words(tile)">${tile.width * (tile.pack * tile.weight_bits or 32) // 32}</%def>

## Declares w<vector> from the weights at `w`. Narrow ones are laid out by `layout_of`, in cpu_layout.py.
<%def name="load_weights(tile, W, has_stored_zero)">
<%
    N, doubled = Lanes(tile.lanes), Lanes(2 * tile.lanes)
    def widened(T, pointer):
        return lib.memory.convert("short", doubled, lib.memory.load(T, doubled, pointer))
%>\
% if tile.weight_bits == 16:
    % for v in range(0, tile.vectors, 2):
${lib.simd.load_two(tile.float_form, N, f"w{v}", f"w{v + 1}", f"w + {N * v // 2}")}
    % endfor
% elif tile.weight_bits == 4:
    % for v in range(0, tile.vectors, 2):
        % if tile.pack == 4:
const uint${N} nibbles${v} = as_uint${N}(${lib.memory.load("int", N, f"w + {N * v // 2}")});
            % for high in (0, 1):
const int${N} w${v + high} = as_int${N}(((nibbles${v} >> ${4 * high} & 0x0f0f0f0fu) + 0x78787878u) ^ 0x80808080u);
            % endfor
        % else:
const short${doubled} nibbles${v} = ${widened("uchar", f"w + {N * v // 4}")};
const int${N} w${v} = __builtin_astype((nibbles${v} & (short)15) - (short)8, int${N});
const int${N} w${v + 1} = __builtin_astype((nibbles${v} >> (short)4) - (short)8, int${N});
        % endif
    % endfor
% else:
    % for v in range(tile.vectors):
        % if tile.weight_bits:
<% centred = widened("char", f"w + {N // 2 * v}") + " - stored_zero" * has_stored_zero %>\
const int${N} w${v} = __builtin_astype(${centred}, int${N});
        % else:
const ${W}${N} w${v} = ${lib.memory.load(W, N, f"w + {N * v}")};
        % endif
    % endfor
% endif
</%def>

## Adds `count` steps to the sums. Row r is read from the pointer a<r>, and `w` advances through the weights.
## A tile with `fewer_rows` needs `own_rows`, and leaves the sums of further rows as they are.
## With `prefetches`, it also fetches the lines from `ahead` on, which moves by `ahead_step` bytes for each pass.
## One line for two passes is enough: with AVX-512, fetching every line is slower.
<%def name="multiply(tile, count, space, prefetches=False, has_stored_zero=False)">
% for rows in tile.fewer_rows:
if (own_rows <= ${rows})
    ${lib["convolution/cpu_tile"].multiply_rows(tile, rows, count, space, prefetches, has_stored_zero)}
else
% endfor
${lib["convolution/cpu_tile"].multiply_rows(tile, tile.rows, count, space, prefetches, has_stored_zero)}
</%def>

<%def name="multiply_rows(tile, rows, count, space, prefetches, has_stored_zero)">
<%
    tiling = lib["convolution/cpu_tile"]
    W, N = tiling.word(tile), Lanes(tile.lanes)
    if tile.has_float_pairs:
        multiply_add = fn.float_pairs.multiply_add(N)
    elif tile.along_depth:
        multiply_add = fn.simd.multiply_add(N) if tile.pack == 1 else fn.simd.dot_pairs(N)
    else:
        multiply_add = fn.simd.multiply_word(N, tile.pack)
    unrolled = tile.unrolled if rows == tile.rows else 1
    between_fetches = min(unrolled, 2)
%>\
{
#pragma nounroll
for (long first = 0; first < ${count}; first += ${tile.stride * unrolled})
#pragma unroll
for (int pass = 0; pass < ${unrolled}; pass++, w += ${tile.stride * int(tiling.step_words(tile))}) {
    const long k = first + pass * ${tile.stride};
    ${tiling.load_weights(tile, W, has_stored_zero)}
% if prefetches:
    if (pass % ${between_fetches} == 0) {
        ${fn.simd.prefetch()}(ahead);
        ahead += ahead_step * ${between_fetches};
    }
% endif
% for r in range(rows):
    % if tile.along_depth:
    const ${W}${N} x${r} = ${lib.memory.load(W, N, f"a{r} + k", space=space)};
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
<% pointer = f"{space} const {'float' if lib['convolution/cpu_tile'].word(tile) == 'float' else fn.simd.aliasing_int()} *" %>\
% for r in range(tile.rows):
${pointer}a${r} = (${pointer})staged + ${first} + ${r} * steps;
% endfor
</%def>

## The text of `finish(count)` for each part of the tile's `own_filters`, which starts at filter `first` of the tile.
## `parts` has the counts that occur; see `filter_parts`, in cpu_layout.py.
<%def name="for_each_part(tile, parts, finish)">
#pragma nounroll
for (int first = 0; first < ${"own_filters" if tile.width > 16 else 1}; first += 16) {
% for count in parts:
    ${"" if loop.first else "else "}${"" if loop.last else f"if (own_filters - first >= {count}) "}{
        ${finish(count)}
    }
% endfor
}
</%def>
