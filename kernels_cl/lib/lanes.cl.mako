## Vectors, lane by lane.

## Lane `index` of a vector of N, which may be a scalar.
<%def name="one(N, vector, index)">${vector if N == 1 else lanes_of(vector, index, 1)}</%def>

## A vector of `T`, from a format string that takes one lane of each of `vectors`.
## Mesa makes one instruction of a scalar `?:`, and several of each lane of a vector's.
<%def name="each(T, N, pattern, *vectors)">
<% lanes = [pattern.format(*(lib.lanes.one(N, it, index) for it in vectors)) for index in range(N)] %>
(${T}${N})(${", ".join(lanes)})
</%def>

## The four bytes of a 32-bit word, which hold the NumPy dtype `element`, as an int4.
## Mesa 25 takes three instructions for each with `as_char4`, and one with shifts.
<%def name="bytes_of(element, word)">
<% T = "uint" if element.kind == "u" else "int" %>
(int4)(${", ".join(f"(int)(as_{T}({word} << {left}) >> 24)" for left in (24, 16, 8, 0))})
</%def>
