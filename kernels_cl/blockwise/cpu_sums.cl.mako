## The sums of the CPU's blockwise product, which layers share whatever their epilogues.
## Each fills `totals` with two vectors of filters for each of `count` rows.
<%! from itertools import product %>

<%def name="parameters(space, C)">
${space} ${fn.memory.unaligned("float", Lanes(target.vector_lanes))} (*restrict totals)[2],
__global const int *words, __global const float *scales, __global const ${C} *codes
</%def>

## Declares packed0 and packed1, from a pointer to a tile's words. Memory works two kilobytes ahead.
<%def name="load_words(N, pointer)">
% for line in range(0, 2 * N, 16):
${fn.simd.prefetch()}(${pointer} + ${512 + line});
% endfor
% for v in (0, 1):
const uint${N} packed${v} = as_uint${N}(${lib.memory.load("int", N, f"{pointer} + {N * v}")});
% endfor
</%def>

## Declares sum<row>_<vector> for one block, of floats or of pairs of 16-bit codes.
<%def name="sum_terms(packing, height, is_float)">
<%
    N, cells = Lanes(target.vector_lanes), list(product(range(height), (0, 1)))
    W, term_type, terms = ("float", "float", packing.per_word) if is_float else ("int", fn.simd.aliasing_int(), 4)
    chains = ["sum", "other"] if height == 1 and is_float else ["sum"]  # Or each term would wait for the last.
%>
${W}${N} ${", ".join(f"{chain}{r}_{v} = 0" for chain in chains for r, v in cells)};
#pragma unroll ${1 if height > 1 else 2}
for (int k = 0; k < ${packing.block_words}; k++, word += ${packing.tile}, own += ${packing.per_word}) {
    ${lib["blockwise/cpu_sums"].load_words(N, "word")}
% for term in range(terms):
    {
    % for v in (0, 1):
        % if is_float:
        const float${N} weights${v} = ${lib.memory.convert("float", N, lib.nibbles.weight(f"packed{v}", term, packing.bits, N))};
        % else:
        const int${N} weights${v} = __builtin_astype(
            __builtin_astype(packed${v}, short${2 * N}) << (short)${12 - 4 * term} >> (short)12, int${N});
        % endif
    % endfor
    % for r, v in cells:
<% total = f"{chains[term % len(chains)]}{r}_{v}" %>\
        ${total} = ${fn.simd.multiply_word(N, 1 if is_float else 2)}(
            ${total}, ((__global const ${term_type} *)(own + ${r} * depth))[${term}], weights${v});
    % endfor
    }
% endfor
}
% for r, v in cells if chains[1:] else ():
sum${r}_${v} += other${r}_${v};
% endfor
</%def>

## The same for 8-bit codes. Without a dot product, 32 products with nibbles still add up within 16 bits.
<%def name="sum_bytes(packing, height)">
<%
    N, cells = Lanes(target.vector_lanes), list(product(range(height), (0, 1)))
    run = min(packing.block_words, 32 // packing.per_word)
    in_shorts = packing.bits == 4 and target.dot_product not in ("vnni", "neon")
    if packing.bits == 4:
        quads = ["{} & 0x0f0f0f0fu", "{} >> 4 & 0x0f0f0f0fu"]
    else:
        quads = ["{} ^ 0x80808080u" if packing.excess else "{}"]
%>
int${N} ${", ".join(f"sum{r}_{v} = 0" for r, v in cells)};
#pragma nounroll
for (int done = 0; done < ${packing.block_words}; done += ${run}) {
% if in_shorts:
    int${N} ${", ".join(f"pairs{r}_{v} = 0" for r, v in cells)};
% endif
    #pragma unroll ${run if height == 1 or in_shorts else 2}
    for (int k = 0; k < ${run}; k++, word += ${packing.tile}, own += ${packing.per_word}) {
        ${lib["blockwise/cpu_sums"].load_words(N, "word")}
% for index, quad in enumerate(quads):
        {
            const int${N} ${", ".join(f"weights{v} = as_int{N}({quad.format(f'packed{v}')})" for v in (0, 1))};
    % for r, v in cells:
<% four = f"((__global const {fn.simd.aliasing_int()} *)(own + {r} * depth))[{index}]" %>\
        % if in_shorts:
            pairs${r}_${v} = ${fn.simd.dot_small_pairs(N)}(pairs${r}_${v}, weights${v}, (int${N})(${four}));
        % elif target.dot_product == "vnni":
            sum${r}_${v} = ${fn.simd.dot_quads(N)}(sum${r}_${v}, weights${v}, (int${N})(${four}));
        % else:
            sum${r}_${v} = ${fn.simd.multiply_word(N, 4)}(sum${r}_${v}, ${four}, weights${v});
        % endif
    % endfor
        }
% endfor
    }
% for r, v in cells if in_shorts else ():
    sum${r}_${v} = ${fn.simd.dot_pairs(N)}(sum${r}_${v}, pairs${r}_${v}, (int${N})(0x10001));
% endfor
}
</%def>

## Unpacks the weights anew for every few rows. Codes that are bytes have scales and corrections for each block.
<%def name="in_registers(name, packing, space, dtype)">
<% N, own, C = Lanes(target.vector_lanes), lib["blockwise/cpu_sums"], ctype(dtype) %>\
static __attribute__((noinline)) void ${name}(
    ${own.parameters(space, C)},
    ${"__global const float *row_scales, __global const float *corrections," if C == "char" else ""}
    const int count, const ptrdiff_t rows, const ptrdiff_t blocks)
{
    const ptrdiff_t depth = blocks * ${packing.block_size};
    int row = 0;
% for height in (4, 1):
<% cells = list(product(range(height), (0, 1))) %>\
    #pragma nounroll
    for (; row + ${height} <= count; row += ${height}) {
        __global const int *word = words;
        __global const ${C} *own = codes + row * depth;
        float${N} ${", ".join(f"total{r}_{v} = 0.0f" for r, v in cells)};
        #pragma nounroll
        for (ptrdiff_t block = 0; block < blocks; block++) {
            ${own.sum_bytes(packing, height) if C == "char" else own.sum_terms(packing, height, C == "float")}
            ${lib.simd.load_two(packing.scale_form, N, "scale0", "scale1", f"scales + block * {packing.scale_words}")}
    % for r, v in cells:
<%
    real = lib.memory.convert("float", N, f"sum{r}_{v}")
    if C == "char":
        correction = f"corrections[(row + {r}) * blocks + block]" if packing.excess else "-0.0f"
        real = f"{fn.simd.multiply_add(N)}({correction}, {real}, row_scales[block * rows + row + {r}])"
%>\
            total${r}_${v} = ${fn.simd.multiply_add(N)}(total${r}_${v}, ${real}, scale${v});
    % endfor
        }
        ${" ".join(f"totals[row + {r}][{v}] = total{r}_{v};" for r, v in cells)}
    }
% endfor
}
</%def>

## Turns `reach` steps of the weights at a time into floats, which then serve all the rows.
## It runs on to a whole tile of `height` rows, by repeating the tile's first.
<%def name="by_panels(name, packing, space, height, reach)">
<%
    N, own, cells = Lanes(target.vector_lanes), lib["blockwise/cpu_sums"], list(product(range(height), (0, 1)))
    multiply_add = fn.simd.multiply_word(N, 1)
%>\
static __attribute__((noinline)) void ${name}(
    ${own.parameters(space, "float")}, const int count, const ptrdiff_t depth,
    ${space} ${fn.memory.unaligned("float", N)} (*restrict panel)[2])
{
    #pragma nounroll
    for (int start = 0; start < depth; start += ${reach}) {
        const int steps = depth - start < ${reach} ? depth - start : ${reach};
        #pragma nounroll
        for (int step = 0; step < steps; step += ${packing.per_word}, words += ${packing.tile}) {
            ${own.load_words(N, "words")}
<% place = f"scales + (uint)(start + step) / {packing.block_size} * {packing.scale_words}" %>\
            ${lib.simd.load_two(packing.scale_form, N, "scale0", "scale1", place)}
% for k, v in product(range(packing.per_word), (0, 1)):
            panel[step + ${k}][${v}] = ${lib.memory.convert("float", N, lib.nibbles.weight(f"packed{v}", k, packing.bits, N))} * scale${v};
% endfor
        }
        #pragma nounroll
        for (int row = 0; row < count; row += ${height}) {
% for r in range(height):
            __global const float *const a${r} = codes + (row + ${r} < count ? row + ${r} : row) * depth + start;
% endfor
            float${N} ${", ".join(f"sum{r}_{v} = 0.0f" for r, v in cells)};
            #pragma nounroll
            for (ptrdiff_t four = 0; four < steps; four += 4)
#ifdef __aarch64__
                #pragma nounroll  // Or it loads ahead, and spills.
#else
                #pragma unroll
#endif
                for (int pass = 0; pass < 4; pass++) {
                    const float${N} weights0 = panel[four + pass][0], weights1 = panel[four + pass][1];
% for r, v in cells:
                    sum${r}_${v} = ${multiply_add}(sum${r}_${v}, a${r}[four + pass], weights${v});
% endfor
                }
            if (start) {
                ${" ".join(f"sum{r}_{v} += totals[row + {r}][{v}];" for r, v in cells)}
            }
            ${" ".join(f"totals[row + {r}][{v}] = sum{r}_{v};" for r, v in cells)}
        }
    }
}
</%def>
