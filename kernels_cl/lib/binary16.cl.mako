## Between floats and the bits of float16 numbers, in registers. vload_half and vstore_half work only on memory.

<%def name="to_float(name, N)">
INLINE float${N} ${name}(const int${N} x)
{
    const int${N} magnitude = x & 0x7fff, normal = (magnitude << 13) + (112 << 23);
    const int${N} subnormal = as_int${N}(${lib.memory.convert("float", N, "magnitude")} * 0x1p-24f);
    const int${N} bits = magnitude < 0x400 ? subnormal : magnitude < 0x7c00 ? normal : normal | 0x7f800000;
    return as_float${N}(as_uint${N}(bits) | as_uint${N}(x & 0x8000) << 16);
}
</%def>

## To nearest, ties to even.
<%def name="from_float(name, N)">
INLINE int${N} ${name}(const float${N} x)
{
    const int${N} magnitude = as_int${N}(x) & INT_MAX;
    // 65536 becomes infinity by itself.
    const int${N} bounded = magnitude < 0x47800000 ? magnitude : (int${N})(0x47800000);
    const int${N} normal = (bounded - (112 << 23) + 0xfff + ((bounded >> 13) & 1)) >> 13;
    // Floats from one half on are as far apart as subnormal float16 numbers, so the addition rounds.
    const int${N} subnormal = as_int${N}(as_float${N}(bounded) + 0.5f) - 0x3f000000;
    const int${N} bits = magnitude < 0x38800000 ? subnormal : magnitude <= 0x7f800000 ? normal : (int${N})(0x7e00);
    return bits | ((as_int${N}(x) >> 16) & 0x8000);
}
</%def>
