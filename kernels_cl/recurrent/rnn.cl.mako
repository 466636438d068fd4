## `inflow` holds the input's share of every step's sums, with the bias.
<%namespace name="team" file="/recurrent/team.cl.mako"/>
<% real = lib["recurrent/real"] %>\
${team.begin()}
${team.resume("state", "outputs")}
% if "codes" in dtypes:
codes += sequence * outputs;
% endif
for (int time = first_time; time < end_time; time++) {
    const int row = (${team.row()}) * outputs;
    <%team:product name="sums" count="outputs" weights="recurrent" vector="state" length="outputs">
        const float sum = ${real.add_product("inflow[row + i]", "recurrent", "i", "state", "outputs", "recurrent_factor")};
        y[row + i] = ${"state[i] = " if sharing else ""}${real.activated("sum", activation)};
    </%team:product>
% if not sharing:
    <%team:block name="output" count="outputs">state[i] = y[row + i];</%team:block>
% endif
}
