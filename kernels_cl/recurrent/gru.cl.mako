## `inflow` holds the input's share of every step's update gate, reset gate and candidate, with the bias.
<%namespace name="team" file="/recurrent/team.cl.mako"/>
<%
    real = lib["recurrent/real"]

    def of_input(gate):
        return f"inflow[(3 * row + {gate}) * outputs + i]"

    def bias(gate):
        return f"recurrent_bias[{gate} * outputs + i]" if "recurrent_bias" in dtypes else "0.0f"

    def of_state(gate):
        return f"({real.add_product(bias(gate), 'recurrent', f'{gate} * outputs + i', 'state', 'outputs', None)})"

    resets_state = "hidden" in dtypes
%>\
${team.begin()}
${team.resume("state", "outputs")}
% if resets_state:
hidden += sequence * outputs;
% endif
for (int time = first_time; time < end_time; time++) {
    const int row = ${team.row()};
    <%team:product name="sums" count="outputs" weights="recurrent" vector="state" length="outputs">
        const float update = ${real.sigmoid(f"{of_input(0)} + {of_state(0)}")};
        const float reset = ${real.sigmoid(f"{of_input(1)} + {of_state(1)}")};
% if resets_state:
        hidden[i] = reset * state[i];
        y[row * outputs + i] = update;  // It waits there for the candidate.
% else:
        const float candidate = ${real.activated(f"{of_input(2)} + reset * {of_state(2)}", activation)};
        y[row * outputs + i] = ${"state[i] = " if sharing else ""}update * state[i] + (1.0f - update) * candidate;
% endif
    </%team:product>
% if resets_state:
    <%team:product name="candidates" count="outputs" weights="candidate" vector="hidden" length="outputs">
        const float update = y[row * outputs + i];
        const float sum = ${real.add_product(bias(2), "candidate", "i", "hidden", "outputs", None)};
        const float proposed = ${real.activated(f"{of_input(2)} + sum", activation)};
        y[row * outputs + i] = state[i] = update * state[i] + (1.0f - update) * proposed;
    </%team:product>
% elif not sharing:
    <%team:block name="output" count="outputs">state[i] = y[row * outputs + i];</%team:block>
% endif
}
