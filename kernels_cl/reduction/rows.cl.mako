## Reduces contiguous rows, with vectors along each.
<%namespace name="lines" file="/reduction/lines.cl.mako"/>
<%
    N, one = Lanes(lanes), Lanes(1)
    index = f"at + (int{N})({', '.join(map(str, range(lanes)))})"
    elements = prologue[-1].name if prologue else "elements"
    before = lib.formula.evaluate(prologue, N, "unit * length + at", "elements")
%>
<%lines:units>
    ${lib.formula.per_channel(prologue, N, None)}
% for name in (line.name for line in prologue if line.kind == "by_row"):
    const float${N} ${name} = (float${N})(${name}_in[unit]);
% endfor
    ${lines.reduce_row(reducer, "total", lib.reducer.term(reducer, N, elements, index), before)}
    if (member == 0) ${lib.formula.finish(formula, one, "unit", "0", lib.reducer.outcome(reducer, one, "total"))}
</%lines:units>
