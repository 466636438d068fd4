## What `total` becomes when it takes in `x`. Both have the NumPy dtype `element`; integers wrap.
## "max" and "min" pass over a NaN in `x`, where "greater" and "lesser" take it, as the reference's windows do.
<%def name="combine(operation, element, total, x)">
<%
    T, U = ctype(element), "ulong" if element.itemsize == 8 else "uint"
    if element.kind == "b":
        operation = {"sum": "any", "product": "all"}.get(operation, operation)
    symbol = {"sum": "+", "product": "*", "any": "||", "all": "&&"}.get(operation)
%>\
% if operation == "replace":
${x}
% elif operation in ("max", "min"):
${x} ${">" if operation == "max" else "<"} ${total} ? ${x} : ${total}
% elif operation in ("greater", "lesser"):
${total} ${">=" if operation == "greater" else "<="} ${x} ? ${total} : ${x}
% elif operation in ("any", "all"):
(${T})(${total} != 0 ${symbol} ${x} != 0)
% elif element.kind == "f":
${total} ${symbol} ${x}
% else:
(${T})((${U})${total} ${symbol} (${U})${x})
% endif
</%def>
