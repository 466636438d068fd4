## Table look-ups, as C functions on N lanes.

## `entries[index]` for each lane of the variable `index`, as ints.
<%def name="gather(N, entries, index)">
<% lanes = [index] if N == 1 else [lanes_of(index, lane, 1) for lane in range(N)] %>
(int${N})(${", ".join(f"(int){entries}[{lane}]" for lane in lanes)})
</%def>

## The entry, of C type T, for the low byte of x. The 256 entries are followed by the same in shuffle order.
<%def name="look_up(name, N, T)">
INLINE int${N} ${name}(const int${N} x, __global const ${T} *entries)
{
% if target.is_cpu and N == target.vector_lanes == 16:
#ifdef __AVX512BW__
    // Four registers hold the table. A permutation of two of them finds the word, and shifts find its byte.
    % for name, start in (("lower", 0), ("upper", 128)):
<% first, second = (lib.memory.load("int", N, f"entries + {start + it}") for it in (0, 64)) %>\
    const int16 ${name} = __builtin_ia32_vpermi2vard512(${first}, x >> 2, ${second});
    % endfor
    const uint16 topmost = as_uint16((x & 128) != 0 ? upper : lower) << (as_uint16(~x) << 3);
    return as_int16(as_${"u" * (T == "uchar")}int16(topmost) >> 24);
#endif
% elif target.is_cpu and N == 16:
#ifdef __AVX2__
    // A shuffle looks up 16 entries in each half of a register, and gives zero for a negative index. Counting
    // the index down a row at a time, the XOR of the rows' changes up to its own row is its entry.
    typedef char char32 __attribute__((ext_vector_type(32)));
    const char16 bytes = __builtin_convertvector(x, char16);
    const long2 low_bits = as_long2(bytes & (char)127);
    char32 index = __builtin_astype((long4)(low_bits, low_bits), char32);
    long4 found = 0;
    % for row in range(8):
    found ^= __builtin_astype(__builtin_ia32_pshufb256(
        __builtin_astype(${lib.memory.load("long", Lanes(4), f"entries + {256 + 32 * row}")}, char32), index), long4);
    index -= (char)16;
    % endfor
    return __builtin_convertvector(bytes < (char)0 ? as_${T}16(found.hi) : as_${T}16(found.lo), int16);
#endif
% endif
    const int${N} byte = x & 255;
    return ${lib.tables.gather(N, "entries", "byte")};
}
</%def>

## A 16-bit function of a 16-bit x, from 513 evenly spaced knots.
<%def name="interpolate(name, N)">
INLINE int${N} ${name}(const int${N} x, __global const short *knots)
{
    const int${N} segment = (x >> 7) + 256;
    const int${N} start = ${lib.tables.gather(N, "knots", "segment")};
    const int${N} rise = ${lib.tables.gather(N, "(knots + 1)", "segment")} - start;
    return start + ((rise * (x & 127) + 64) >> 7);
}
</%def>

## The logistic function or tanh of x / (3 * 4096), with 15 fractional bits. Knot i is 65536 logistic(i / 24).
<%def name="sigmoid(name, N, is_tanh)">
<% bits = 8 if is_tanh else 9 %>
INLINE int${N} ${name}(const int${N} x, __global const int *knots)
{
    const int${N} magnitude = x < 0 ? -x : x;
    const int${N} beyond = magnitude >= ${255 << bits};
    const int${N} segment = beyond ? (int${N})(0) : magnitude >> ${bits};
    const int${N} start = ${lib.tables.gather(N, "knots", "segment")};
    const int${N} rise = ${lib.tables.gather(N, "(knots + 1)", "segment")} - start;
    const int${N} between = (start << ${bits}) + rise * (magnitude & ${(1 << bits) - 1});
% if is_tanh:
    const int${N} height = (beyond ? (int${N})(0xffff << 8) : between) - (1 << 23);
    return (x < 0 ? 127 - height : height + 128) >> 8;
% else:
    const int${N} height = beyond ? (int${N})(0x7fff << 10) : between;
    return (x < 0 ? (1 << 25) + 511 - height : height + 512) >> 10;
% endif
}
</%def>
