## The arithmetic of a resize, on N lanes of the four corners `top_left` to `bottom_right`. `method` is one of:
##   nearest    no arithmetic
##   fixed      integers, with fractions of `bits` bits
##   separable  floats, blended along one axis and then the other; bytes by differences, which are exact for them
##   corners    floats, in the reference's order of operations, on which a byte's rounding may depend
<%!
    CORNERS = [(v, h) for v in ("top", "bottom") for h in ("left", "right")]
%>

## The C type of corners and fractions.
<%def name="weighed(method, element)">
${{"nearest": register(element), "fixed": "int" if element.itemsize == 1 else "long"}.get(method, "float")}
</%def>

## A table's `words`, of N lanes, as fractions of the type `W`.
<%def name="fraction(method, W, N, words)">
${lib.memory.convert(W, N, words if method in ("nearest", "fixed") else f"as_float{N}({words})")}
</%def>

## A statement for each corner that the method needs: `statement(row, column)`.
<%def name="each_corner(method, statement)">
% for corner in CORNERS[: 1 if method == "nearest" else 4]:
${statement(*corner)};
% endfor
</%def>

## Declares what follows from the corners and the fraction `down`.
<%def name="vertically(method, bits, W, R, N)">
% if method == "corners":
    % for v, h in CORNERS:
const float${N} weighted_${v}_${h} = ${v}_${h} * ${"(1.0f - down)" if v == "top" else "down"};
    % endfor
% elif method == "separable" and R == "float":
// Weights, since a difference of floats can overflow, and that of infinities is NaN.
const float${N} at_left = top_left * (1.0f - down) + bottom_left * down;
const float${N} at_right = top_right * (1.0f - down) + bottom_right * down;
% elif method != "nearest":
<% one = f" * {1 << bits}" if method == "fixed" else "" %>\
const ${W}${N} at_left = top_left${one} + (bottom_left - top_left) * down;
const ${W}${N} slope = top_right${one} + (bottom_right - top_right) * down - at_left;
const ${W}${N} start = at_left${one or " + 0.5f"};
% endif
</%def>

## Declares `blend`, of the register type `R`, from those and the fraction `across`.
<%def name="horizontally(method, bits, W, R, N)">
% if method == "nearest":
const ${W}${N} mixed = top_left;
% elif method == "fixed":
const ${W}${N} exact = start + slope * across;
const ${W}${N} mixed = (exact + ${1 << 2 * bits - 1} + (exact >> ${31 if W == "int" else 63})) >> ${2 * bits};
% elif method == "corners":
const float${N} mixed = weighted_top_left * (1.0f - across) + weighted_bottom_left * (1.0f - across)
    + weighted_top_right * across + weighted_bottom_right * across${" + 0.5f" * (R == "int")};
% elif R == "float":
const float${N} mixed = at_left * (1.0f - across) + at_right * across;
% else:
const float${N} mixed = start + slope * across;
% endif
const ${R}${N} blend = ${lib.memory.convert(R, N, "mixed")};
</%def>
