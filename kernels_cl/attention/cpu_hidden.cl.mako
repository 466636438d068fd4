## Whether a key can be left out of the second product, as one that a mask hides can: no query gives it a share,
## and no element of its value would turn that zero into a NaN.
<%def name="adds_nothing(name, space, lanes)">
<% N = Lanes(8) %>\
INLINE bool ${name}(${space} const float *shares, __global const float *value, const int width)
{
    if (width % 8) return false;
    float8 sums = ${" + ".join(lib.memory.load("float", N, f"shares + {at}", space=space) for at in range(0, lanes, N))};
    #pragma nounroll
    for (int at = 0; at < width; at += 8) sums += 0.0f * ${lib.memory.load("float", N, "value + at")};
    return ${fn.simd.add_lanes("float")}(sums) == 0.0f;
}
</%def>
