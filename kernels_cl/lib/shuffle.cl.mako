## A vector of `T` whose lane i is lane `picks[i]` of `vectors` laid end to end, each of N lanes.
<%def name="pick(T, N, vectors, picks)">
% if target.name == "cpu":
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

## `interleave` on 32 bytes, which OpenCL has no vector for.
<%def name="interleave_bytes(name, high)">
INLINE ushort16 ${name}(const ushort16 a, const ushort16 b)
{
#ifdef __AVX2__
    typedef uchar bytes __attribute__((ext_vector_type(32)));
    const bytes p = __builtin_astype(a, bytes), q = __builtin_astype(b, bytes);
    return __builtin_astype(${lib.shuffle.interleave("uchar", 32, "p", "q", high, 16)}, ushort16);
#else
<% halves = [lib.shuffle.interleave("uchar", Lanes(16), f"as_uchar16(a.{it})", f"as_uchar16(b.{it})", high, 16) for it in ("lo", "hi")] %>\
    return (ushort16)(as_ushort8(${halves[0]}), as_ushort8(${halves[1]}));
#endif
}
</%def>
