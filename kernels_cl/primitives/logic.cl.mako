## Steps that compare and choose. A true comparison is 1 for scalars and -1 for vectors; a bool is 0 or 1.

<%def name="compare(N, a, b, symbol)">${lib.memory.convert("int", N, f"{a} {symbol} {b}")} & 1</%def>

<%def name="connect(N, a, b, symbol)">((${a} != 0) ${symbol} (${b} != 0)) & 1</%def>

<%def name="if_less(N, a, b, then, otherwise)">${a} < ${b} ? ${then} : ${otherwise}</%def>

## A vector condition must be as wide as what it chooses between.
<%def name="choose(N, condition, then, otherwise, wide)">
${lib.memory.convert("long", N, condition) if wide else condition} != 0 ? ${then} : ${otherwise}
</%def>

<%def name="is_nonzero(N, x)">${lib["primitives/logic"].compare(N, x, "0", "!=")}</%def>
