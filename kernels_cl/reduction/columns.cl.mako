## Reduces an axis that is not the last, for a vector of neighbouring columns at a time.
<%namespace name="lines" file="/reduction/lines.cl.mako"/>
<% N, T = Lanes(lanes), ctype(dtypes["x"]) %>
## Gives the body the `count` of lanes that exist, or None for all.
<%def name="whole_or_partial()">
% if tail:
if (channel + ${lanes} > inner) {
    ${caller.body(count=tail)}
} else
% endif
{
    ${caller.body(count=None)}
}
</%def>
<%lines:units>
    const int vectors = (inner + ${lanes - 1}) / ${lanes};
    const int outer = (uint)unit / vectors;
    const int channel = (unit - outer * vectors) * ${lanes};
    __global const ${T} *source = x + outer * length * inner + channel;
    ${ctype(reducer.accumulator)}${N} total = ${lib.reducer.identity(reducer, N)};
    <%call expr="whole_or_partial()" args="count">
<% elements = lib.memory.load(T, N, "source + at * inner", count, aligned=not tail) %>\
        for (int at = member; at < length; at += ${members})
            ${lib.reducer.include(reducer, N, "total", lib.reducer.term(reducer, N, elements, f"(int{N})(at)"))}
    </%call>
    % if members > 1:
    ${lib.reducer.across_group(reducer, N, "total", members)}
    % endif
    if (member == 0) {
        <%call expr="whole_or_partial()" args="count">
            ${lib.formula.finish(formula, N, "outer * inner + channel", "channel", lib.reducer.outcome(reducer, N, "total"), count, not tail)}
        </%call>
    }
</%lines:units>
