## Adds two taps of a depthwise window to N integer sums: inputs `a` and `b`, and their weights `w` in pairs.
## For sixteen lanes, weights and sums are in the order in which x86 interleaves: 0-3, 8-11, 4-7, 12-15.
## Without `has_b`, the second tap's weights are zero.
<%def name="add_pair(name, X, N, has_b)">
INLINE int${N} ${name}(const int${N} sums, const ${X}${N} a, const ${X}${N} b, const int${N} w)
{
    const short${N} wide_a = ${lib.memory.convert("short", N, "a")}, wide_b = ${lib.memory.convert("short", N, "b")};
#ifdef __aarch64__
    // Arm needs no pairs. The weights are taken apart again, which happens once for a sweep.
<% multiply, reorder = fn.simd.arm_multiply_long(), lib["depthwise/cpu_taps"].reorder %>\
    int${N} ordered = ${reorder(N, "sums")};
    const int${N} ordered_w = ${reorder(N, "w")};
% for half in [""] if N == 8 else [".lo", ".hi"]:
    ordered${half} = ${multiply}(ordered${half}, wide_a${half}, as_short16(ordered_w${half}).even);
    % if has_b:
    ordered${half} = ${multiply}(ordered${half}, wide_b${half}, as_short16(ordered_w${half}).odd);
    % endif
% endfor
    return ${reorder(N, "ordered")};
#else
% if N == 8:
<% interleaved = lib.shuffle.pick(X, N, ["a", "b"], [it // 2 + it % 2 * 8 for it in range(16)]) %>\
    return ${fn.simd.dot_pairs(N)}(sums, as_int8(${lib.memory.convert("short", Lanes(16), interleaved)}), w);
% else:
    const short16 low = ${lib.shuffle.interleave("short", N, "wide_a", "wide_b", 0, 8)};
    const short16 high = ${lib.shuffle.interleave("short", N, "wide_a", "wide_b", 1, 8)};
    return ${fn.simd.dot_pairs(N)}(sums, (int16)(as_int8(low), as_int8(high)), w);
% endif
#endif
}
</%def>

## From that order to the channels' own, or back.
<%def name="reorder(N, vector)">${vector}${".s012389ab4567cdef" if N == 16 else ""}</%def>
