## Reduces contiguous rows, with vectors along each.
<%namespace name="lines" file="/reduction/lines.cl.mako"/>
<%
    N, one = Lanes(lanes), Lanes(1)
    index = f"at + (int{N})({', '.join(map(str, range(lanes)))})"
%>
<%lines:units>
    ${lines.reduce_row(reducer, "total", lib.reducer.term(reducer, N, "elements", index))}
    if (member == 0) ${lib.formula.finish(formula, one, "unit", "0", lib.reducer.outcome(reducer, one, "total"))}
</%lines:units>
