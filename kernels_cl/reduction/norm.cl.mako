## A pass over a row for each of its statistics, and one more for the results. The row stays in the cache.
## With a `block_size`, the results then get their codes.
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
% if block_size and members > 1:
    barrier(CLK_GLOBAL_MEM_FENCE);
    for (int own = member; own < blocks; own += ${members}) {
        const int start = unit * blocks + own;
        ${lib.block_codes.quantize("y", block_size, "start", "(start + 1)", "unit", "own")}
    }
% elif block_size:
    ${lib.block_codes.quantize("y", block_size, "unit * blocks", "(unit + 1) * blocks", "unit", 0)}
% endif
</%lines:units>
