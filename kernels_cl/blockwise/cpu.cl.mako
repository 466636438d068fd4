## A tile of filters times some rows: four at a time, which share the unpacking, and then one at a time.
## The last tile has only `tail` filters, unless that is 0.
<%
    N, halves = Lanes(target.vector_lanes), range(tile // target.vector_lanes)
    is_float = dtypes["codes"].kind == "f"
    # A term is a float, or a pair of codes.
    W, term_type, word_terms = ("float", "float", 8) if is_float else ("int", fn.simd.aliasing_int(), 4)
    multiply_add = fn.simd.multiply_add(N) if is_float else fn.simd.dot_pairs(N)
%>\
<%def name="finish(height, h, count)">
{
    ${lib.formula.per_channel(formula, N, "filter", count)}
% for r in range(height):
    ${lib.formula.store(formula, N, f"(row + {r}) * filters + filter", f"total{r}_{h}", count)}
% endfor
}
</%def>\
const int tiles = (filters + ${tile - 1}) / ${tile}, first_filter = item % tiles * ${tile};
const int end = min(rows, (item / tiles + 1) * ${rows_per_item});
int row = item / tiles * ${rows_per_item};
% for height in (4, 1):
<% cells = [(r, h) for r in range(height) for h in halves] %>\
for (; row + ${height} <= end; row += ${height}) {
    __global const int *word = words + first_filter * (depth / 8);
    __global const float *scale = scales + first_filter * blocks;
    __global const ${term_type} *terms = (__global const ${term_type} *)(codes + row * depth);
    float${N} ${", ".join(f"total{r}_{h} = 0.0f" for r, h in cells)};
    for (int block = 0; block < blocks; block++, scale += ${tile}) {
        ${W}${N} ${", ".join(f"sum{r}_{h} = 0" for r, h in cells)};
    % if height > 1:
        #pragma unroll 1
    % endif
        for (int k = 0; k < ${words_per_block}; k++, word += ${tile}, terms += ${word_terms}) {
            ${fn.simd.prefetch()}(word + 512);
    % for h in halves:
            const uint${N} packed${h} = as_uint${N}(${lib.memory.load("int", N, f"word + {N * h}")});
    % endfor
    % for term in range(word_terms):
            {
        % for h in halves:
            % if is_float:
<% nibble = lib.nibbles.weight(f"packed{h}", term, N) %>\
                const float${N} weights${h} = ${lib.memory.convert("float", N, nibble)};
            % else:
                const int${N} weights${h} = __builtin_astype(
                    __builtin_astype(packed${h}, short${2 * N}) << (short)${12 - 4 * term} >> (short)12, int${N});
            % endif
        % endfor
        % for r, h in cells:
                sum${r}_${h} = ${multiply_add}(
                    sum${r}_${h}, (${W}${N})(terms[${r} * (depth >> ${int(not is_float)}) + ${term}]), weights${h});
        % endfor
            }
    % endfor
        }
    % for r, h in cells:
        total${r}_${h} = ${fn.simd.multiply_add(N)}(total${r}_${h},
            ${lib.memory.convert("float", N, f"sum{r}_{h}")},
            ${lib.memory.load("float", N, f"scale + {N * h}")});
    % endfor
    }
    % for h in halves:
    {
        const int filter = first_filter + ${N * h};
        if (filter + ${N} <= filters) ${finish(height, h, None)}
        % if tail % N:
        else if (filter < filters) ${finish(height, h, tail % N)}
        % endif
    }
    % endfor
}
% endfor
