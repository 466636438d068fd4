## A vector of `T` whose lane i is lane `picks[i]` of `vectors` laid end to end, each of N lanes.
<%def name="pick(T, N, vectors, picks)">
% if target.is_cpu:
<%
    # Clang shuffles two vectors at a time, so merge the sources in one by one.
    first, *others = sorted({pick // N for pick in picks})
    merged = vectors[first]
    lanes = [pick % N if pick // N == first else -1 for pick in picks]
    for source in others or [first]:
        lanes = [N + pick % N if pick // N == source else lane for pick, lane in zip(picks, lanes)]
        merged = f"__builtin_shufflevector({merged}, {vectors[source]}, {', '.join(map(str, lanes))})"
        lanes = [index if lane >= 0 else -1 for index, lane in enumerate(lanes)]
%>\
${merged}
% else:
(${T}${len(picks)})(${", ".join(lanes_of(vectors[pick // N], pick % N, 1) for pick in picks)})
% endif
</%def>

## Interleaves the low or high halves of `a` and `b`, within each group of `width` lanes, as x86 and Arm do.
<%def name="interleave(T, N, a, b, high, width)">
<% starts = range(width // 2 * high, N, width) %>\
${lib.shuffle.pick(T, N, [a, b], [start + lane + side for start in starts for lane in range(width // 2) for side in (0, N)])}
</%def>

## `interleave` on more elements of `W` than OpenCL has a vector for. Sixteen of the wider `T` carry them.
<%def name="interleave_narrow(name, W, T, high)">
<%
    size = {"uchar": 1, "ushort": 2, "uint": 4}
    side, squares = 16 // size[W], size[T]
    each = 16 // squares
%>
INLINE ${T}16 ${name}(const ${T}16 a, const ${T}16 b)
{
#ifdef ${"__AVX2__" if squares == 2 else "__AVX512BW__"}
    typedef ${W} elements __attribute__((ext_vector_type(${side * squares})));
    const elements p = __builtin_astype(a, elements), q = __builtin_astype(b, elements);
    return __builtin_astype(${lib.shuffle.interleave(W, side * squares, "p", "q", high, side)}, ${T}16);
#else
<%
    pairs = ([f"as_{W}{side}({lanes_of(it, first, each)})" for it in "ab"] for first in range(0, 16, each))
    parts = [lib.shuffle.interleave(W, Lanes(side), *it, high, side) for it in pairs]
%>\
    return (${T}16)(${", ".join(f"as_{T}{each}({it})" for it in parts)});
#endif
}
</%def>

## Declares turned0, turned1... from row0, row1...: `side` vectors, in which each `side` lanes are a square to transpose.
## With `narrow`, the elements have that type, and `T` only carries them.
<%def name="transpose_squares(T, N, side, narrow=None)">
<% names = ["row", *(f"stage{it}_" for it in range(1, side.bit_length() - 1)), "turned"] %>\
% for before, after in zip(names, names[1:]):
    % for index in range(side):
<% a, b, high = f"{before}{index // 2}", f"{before}{(index + side) // 2}", index % 2 %>\
const ${T}${N} ${after}${index} = ${f"{fn.shuffle.interleave_narrow(narrow, T, high)}({a}, {b})" if narrow else lib.shuffle.interleave(T, N, a, b, high, side)};
    % endfor
% endfor
</%def>
