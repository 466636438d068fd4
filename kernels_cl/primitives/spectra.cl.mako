## Steps on the bins of a spectrum.

<%def name="magnitude(N, real, imaginary)">${fn["primitives/spectra"].hypotenuse(N)}(${real}, ${imaginary})</%def>

## OpenCL's hypot, which PoCL does not inline. A power of two keeps the squares within range.
<%def name="hypotenuse(name, N)">
<% V = f"float{N}" %>\
INLINE ${V} ${name}(const ${V} real, const ${V} imag)
{
    const ${V} a = as_${V}(as_int${N}(real) & INT_MAX), b = as_${V}(as_int${N}(imag) & INT_MAX), sum = a + b;
    const ${V} scale = sum > 0x1p50f ? (${V})(0x1p-80f) : sum < 0x1p-50f ? (${V})(0x1p90f) : (${V})(1.0f);
    const ${V} inverse = sum > 0x1p50f ? (${V})(0x1p80f) : sum < 0x1p-50f ? (${V})(0x1p-90f) : (${V})(1.0f);
    const ${V} p = a * scale, q = b * scale;
    return ((a == INFINITY) | (b == INFINITY)) ? (${V})(INFINITY) : sqrt(p * p + q * q) * inverse;
}
</%def>
