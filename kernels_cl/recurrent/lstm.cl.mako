## `inflow` holds the input's share of every step's gates. Per-gate tensors are stacked in the order of `gates`.
<%namespace name="team" file="/recurrent/team.cl.mako"/>
<%
    arithmetic = lib["recurrent/real" if dtypes["cell"].kind == "f" else "recurrent/integer"]
    form = lib["recurrent/narrow"] if is_narrow else arithmetic
    T, element = register(dtypes["cell"]), lib["recurrent/team"].element
    has_norm, has_projection = "norm" in dtypes, "hidden" in dtypes
    # With the state's product summed beforehand, a cell needs nothing of the others, unless for a norm.
    is_joined = "recurrent" in dict(sharing) and not has_norm
    peeping = [gate for gate in gates if gate != "update"] if "peephole" in dtypes else []

    def at(gate, among=gates):
        return f"{among.index(gate)} * cells + i"

    def kept(gate):
        return f"{gate}_sum" if is_joined else f"sums[{at(gate)}]"

    def gate_sum(gate):
        inflow = element("inflow", f"row * {len(gates)} * cells + {at(gate)}")
        if gate in diagonal_gates:
            return f"{inflow} + diagonal[{at(gate, diagonal_gates)}] * state[i]"
        return form.gate_sum(gate, inflow, at(gate, [it for it in gates if it not in diagonal_gates]))

    def with_peephole(gate, total):
        if gate not in peeping:
            return total
        return arithmetic.add_peephole(total, f"peephole[{at(gate, peeping)}]", f"{gate}_peephole_factor")

    def opening(gate):
        x = kept(gate)
        if has_norm:
            x = form.normalized(gate, f"moments + {3 * gates.index(gate)}", x, f"norm[{at(gate)}]", f"norm_bias[{at(gate)}]")
        return arithmetic.activated(x, activation) if gate == "update" else arithmetic.sigmoid(x)

    def measured(index):
        return form.measure(f"moments + 3 * {index}", f"sums + {index} * cells", index)
%>\
<%def name="find_cell()">
        const ${T} forget = ${opening("forget")}, update = ${opening("update")};
        const ${T} input = ${opening("input") if "input" in gates else arithmetic.complement("forget")};
        ${lib["recurrent/team"].own_cell()} = ${arithmetic.next_cell("forget", "input", "update")};
% if peeping:
        // The output gate looks at the new cell.
        ${kept("output")} = ${with_peephole("output", kept("output"))};
% endif
</%def>
<%def name="find_output()">
<% result = "hidden[i]" if has_projection else f"{element('y', 'row * outputs + i')} = {element('state', 'i')}" %>\
        ${result} = ${form.hidden(opening("output"), activation)};
</%def>
${team.begin()}
${team.resume("state", "outputs")}
${team.resume("cell", "cells")}
sums += sequence * ${len(gates)} * cells;
% if has_norm:
moments += sequence * ${3 * len(gates)};
% endif
% if has_projection:
hidden += sequence * cells;
% endif
% if "codes" in dtypes:
codes += sequence * max(cells, outputs);
% endif
for (int time = first_time; time < end_time; time++) {
    const int row = ${team.row()};
    <%team:product name="sums" count="cells" weights="recurrent" vector="state" length="outputs">
% for gate in gates:
        ${T if is_joined else ""} ${kept(gate)} = ${gate_sum(gate) if gate == "output" else with_peephole(gate, gate_sum(gate))};
% endfor
% if is_joined:
        ${find_cell()}
        ${find_output()}
% endif
    </%team:product>
% if has_norm:
    ## A worker for each gate. Were all to run these loops alike, PoCL would take minutes to compile them.
    <%team:block name="moments" count="${len(gates) - 1}">${measured("i")}</%team:block>
% endif
% if not is_joined:
    <%team:block name="cell" count="cells">${find_cell()}</%team:block>
    % if has_norm:
    <%team:block name="output_moments" count="1">${measured(len(gates) - 1)}</%team:block>
    % endif
    <%team:block name="output" count="cells">${find_output()}</%team:block>
% endif
% if has_projection:
    <%team:product name="projection" count="outputs" weights="projection" vector="hidden" length="cells">
        y[row * outputs + i] = state[i] = ${form.projected("projection_bias[i]" if "projection_bias" in dtypes else "0")};
    </%team:product>
% endif
}
