## `inflow` holds the input's share of every step's update gate, reset gate and candidate, with the bias.
<%namespace name="team" file="/recurrent/team.cl.mako"/>
<%
    real = lib["recurrent/real"]

    def of_input(gate):
        return f"inflow[(3 * row + {gate}) * outputs + i]"

    def of_state(gate):
        at = f"{gate} * outputs + i"
        bias = f"recurrent_bias[{at}]" if "recurrent_bias" in dtypes else "0.0f"
        return f"({real.add_product(bias, 'recurrent', at, 'state', 'outputs', None)})"
%>\
${team.begin()}
${team.resume("state", "outputs")}
for (int time = first_time; time < end_time; time++) {
    const int row = ${team.row()};
    <%team:product name="sums" count="outputs" weights="recurrent" vector="state" length="outputs">
        const float update = ${real.sigmoid(f"{of_input(0)} + {of_state(0)}")};
        const float reset = ${real.sigmoid(f"{of_input(1)} + {of_state(1)}")};
        const float candidate = ${real.activated(f"{of_input(2)} + reset * {of_state(2)}", activation)};
        y[row * outputs + i] = ${"state[i] = " if sharing else ""}update * state[i] + (1.0f - update) * candidate;
    </%team:product>
% if not sharing:
    <%team:block name="output" count="outputs">state[i] = y[row * outputs + i];</%team:block>
% endif
}
