## `inflow` holds the input's share of every step's gates. Per-gate tensors are stacked in the order of `gates`.
<%
    team = lib["recurrent/team"]
    arithmetic = lib["recurrent/real" if dtypes["cell"].kind == "f" else "recurrent/integer"]
    T = register(dtypes["cell"])
    has_norm, has_projection = "norm" in dtypes, "projection" in dtypes
    peeping = [gate for gate in gates if gate != "update"] if "peephole" in dtypes else []

    def at(gate, among=gates):
        return f"{among.index(gate)} * cells + i"

    def with_peephole(gate, total):
        if gate not in peeping:
            return total
        return arithmetic.add_peephole(total, f"peephole[{at(gate, peeping)}]", f"{gate}_peephole_factor")

    def opening(gate):
        x = f"sums[{at(gate)}]"
        if has_norm:
            x = arithmetic.normalized(gate, f"moments + {3 * gates.index(gate)}", x, f"norm[{at(gate)}]", f"norm_bias[{at(gate)}]")
        return arithmetic.activated(x, is_tanh) if gate == "update" else arithmetic.sigmoid(x)
%>\
## A worker for each gate. Were all to run these loops alike, PoCL would take minutes to compile them.
<%def name="measure(team, arithmetic, first, count)">
${team.share(count, workers)} ${arithmetic.measure(f"moments + 3 * ({first} + i)", f"sums + ({first} + i) * cells", f"{first} + i")}
${team.meet(workers)}
</%def>
${team.begin(workers)}
${team.resume("state", "outputs", workers)}
${team.resume("cell", "cells", workers)}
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
for (int time = 0; time < steps; time++) {
    const int row = time * time_stride + sequence * sequence_stride;
    ${team.meet(workers)}
    ${arithmetic.prepare("state", "outputs", workers, asymmetric)}
    ${team.share("cells", workers)} {
% for gate in gates:
<%
    total = f"inflow[row * {len(gates)} * cells + {at(gate)}]"
    total = arithmetic.add_product(total, "recurrent", at(gate), "state", "outputs", f"{gate}_recurrent_factor")
%>\
        sums[${at(gate)}] = ${total if gate == "output" else with_peephole(gate, total)};
% endfor
    }
    ${team.meet(workers)}

% if has_norm:
    ${measure(team, arithmetic, 0, len(gates) - 1)}
% endif
    ${team.share("cells", workers)} {
        const ${T} forget = ${opening("forget")}, update = ${opening("update")};
        const ${T} input = ${opening("input") if "input" in gates else arithmetic.complement("forget")};
        cell[i] = ${arithmetic.next_cell("forget", "input", "update")};
% if peeping:
        // The output gate looks at the new cell.
        sums[${at("output")}] = ${with_peephole("output", f"sums[{at('output')}]")};
% endif
    }
    ${team.meet(workers)}

% if has_norm:
    ${measure(team, arithmetic, len(gates) - 1, 1)}
% endif
    ${team.share("cells", workers)}
        ${"hidden[i]" if has_projection else "y[row * outputs + i] = state[i]"} = ${arithmetic.hidden(opening("output"), is_tanh)};
% if has_projection:
    ${team.meet(workers)}
    ${arithmetic.prepare("hidden", "cells", workers, asymmetric)}
    ${team.share("outputs", workers)}
        y[row * outputs + i] = state[i] = ${arithmetic.projected("projection_bias[i]" if "projection_bias" in dtypes else "0")};
% endif
}
