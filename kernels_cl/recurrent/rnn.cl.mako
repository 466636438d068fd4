## `inflow` holds the input's share of every step's sums, with the bias.
<% team, real = lib["recurrent/team"], lib["recurrent/real"] %>\
${team.begin(workers)}
${team.resume("state", "outputs", workers)}
% if "codes" in dtypes:
codes += sequence * outputs;
% endif
for (int time = 0; time < steps; time++) {
    const int row = (time * time_stride + sequence * sequence_stride) * outputs;
    ${team.meet(workers)}
    ${real.prepare("state", "outputs", workers, asymmetric)}
    ${team.share("outputs", workers)} {
        const float sum = ${real.add_product("inflow[row + i]", "recurrent", "i", "state", "outputs", "recurrent_factor")};
        y[row + i] = ${real.activated("sum", activation)};
    }
    ${team.meet(workers)}
    ${team.share("outputs", workers)} state[i] = y[row + i];
}
