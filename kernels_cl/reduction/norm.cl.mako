## A pass over a row for each of its statistics, and one more for the results. The row stays in the cache.
<%namespace name="lines" file="/reduction/lines.cl.mako"/>
<% N, one = Lanes(lanes), Lanes(1) %>
<%lines:units>
% for name, reducer, terms, outcomes in stages:
<%
    before = lib.formula.per_channel(terms, N, "at", aligned=not tail)
    before += "\n" + lib.formula.evaluate(terms, N, "unit * length + at", "elements", aligned=not tail)
%>\
    ${lines.reduce_row(reducer, f"{name}_total", lib.reducer.term(reducer, N, terms[-1].name), before)}
    ${lib.formula.per_channel(outcomes, one, None)}
    ${lib.formula.evaluate(outcomes, one, "unit", f"{name}_total")}
    const float ${name} = ${outcomes[-1].name};
% endfor
    <%lines:along_row args="fresh">
        ${lines.store("elements", "float", fresh)}
    </%lines:along_row>
</%lines:units>
