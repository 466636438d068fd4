## exp(logit - largest), with `63 - headroom` fractional bits.
<%!
    from decimal import Decimal
    from math import factorial

    POINT = 57  # The fractional bits of the exponent.
    LOG_2 = int(Decimal(2).ln() * 2**POINT)
    TERMS = 17  # The first one left out is below 2^-57.
%>\
const int at = first + item;
const float logit = logits[at], top = largest[at / classes], gap = top - logit;
ulong weight = 0;
// Beyond 43 less than two bits are left. A logit that is not finite fails too.
if (gap >= 0.0f && gap < 43.0f) {
    // What the subtraction has rounded away, by Knuth's two-sum.
    const float of_top = gap + logit, lost = (top - of_top) - (logit + (gap - of_top));
    const ulong exponent = (long)(gap * 0x1p${POINT}f) + (long)(lost * 0x1p${POINT}f);
    const ulong halvings = exponent / ${LOG_2}UL, rest = (exponent - halvings * ${LOG_2}UL) << ${64 - POINT};
% for order in reversed(range(TERMS)):
    weight = ${2**63 // factorial(order)}UL - mul_hi(rest, weight);
% endfor
    weight = ${fn.binary64.shift_rounding()}(weight >> halvings, headroom);
}
weights[at] = weight;
