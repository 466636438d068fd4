## Steps on the parts of complex numbers.

## The "real" or "imag" part of (p + qi)(r + si).
<%def name="product(N, p, q, r, s, part)">${fn["primitives/complex"].product_part(N, part)}(${p}, ${q}, ${r}, ${s})</%def>

## As in C99, a product that is infinite stays so, even where both of its parts come out as NaN.
<%def name="product_part(name, N, part)">
<% V = f"float{N}" %>\
INLINE ${V} ${name}(${V} p, ${V} q, ${V} r, ${V} s)
{
    const ${V} real = p * r - q * s, imag = p * s + q * r;
    const int${N} is_lost = (real != real) & (imag != imag);
    if (!${"is_lost" if N == 1 else "any(is_lost)"}) return ${part};

    const int${N} first = isinf(p) | isinf(q), second = isinf(r) | isinf(s);
    const int${N} is_infinite = first | second | isinf(p * r) | isinf(q * s) | isinf(p * s) | isinf(q * r);
    // Of an infinite factor only the direction counts.
% for x, is_of_infinite in (("p", "first"), ("q", "first"), ("r", "second"), ("s", "second")):
    ${x} = isinf(${x}) ? sign(${x}) : (${is_of_infinite} | isnan(${x})) ? (${V})(0.0f) : ${x};
% endfor
    return (is_lost & is_infinite) ? INFINITY * (${"p * r - q * s" if part == "real" else "p * s + q * r"}) : ${part};
}
</%def>
