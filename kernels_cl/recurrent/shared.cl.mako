## Products whose rows are summed before the block that needs them, on weights packed for the GPU convolutions.
## Either the sequence's work-group does that, as a `team` (a Team, from kernels/recurrence/gpu.py), and leaves
## each slice's sums in local memory; or a convolution has left them in `<weights>_products`.
<%!
    from clbackend.kernels.convolution.gpu_launches import Tile
%>

## Local memory, which the products use by turns.
<%def name="declare(teams)">
% for weights, team in teams.items():
const int ${weights}_slices = ${team.slices};
% endfor
<% teams = list(teams.values()) %>\
__local uint4 staged[${max(it.staged_bytes for it in teams) // 16}];
__local ${ctype(teams[0].scheme.accumulator)}4 slice_sums[${max(it.most_sums for it in teams) // 4}];
</%def>

## The vector, filled up with zeros to whole quads.
<%def name="operand(team)">((__local ${ctype(team.scheme.x)} *)staged)</%def>

## The sums of a column of four rows, over some turns of `unrolled` steps.
<%def name="column_sums(name, scheme, unrolled)">
<%
    tile, direct, A = lib["convolution/gpu_tile"], lib["convolution/gpu_direct"], ctype(scheme.accumulator)
    X, W = tile.holder(scheme.x, scheme.step), ctype(scheme.weights)
%>\
INLINE ${A}4 ${name}(
    __global const ${W} *weights, __local const uint4 *staged, const int panel_steps, const int load_distance,
    const int column, const int first_turn, const int end_turn)
{
    ${direct.find_weights(scheme, 0)}
    __global const ${W} *const own = weights;
    ${tile.declare(scheme, Tile(1))}
    int turn = first_turn;
    do {
        // No pointer outlives a turn: Mesa 26 peels this loop, and then loses such a pointer's upper half on a Mali.
        __local const ${X} *x = (__local const ${X} *)staged + turn * ${unrolled};
        weights = own;
        ${direct.skip_weights(scheme, f"turn * {unrolled * scheme.loads}")}
        ${tile.begin_turn(scheme, Tile(1))}
% for step in range(unrolled):
        const ${X} input${step} = x[${step}];
        ${direct.multiply_step(scheme, [f"input{step}"])}
% endfor
        ${tile.end_turn(scheme, Tile(1))}
    } while (++turn < end_turn);
    return convert_${A}4(sum0_0);
}
</%def>

## Neighbouring work-items take neighbouring columns, and so read adjacent weights.
<%def name="multiply(weights, team, workers)">
{
    const uint slice = (uint)worker / ${workers // team.slices}, turns = (uint)${weights}_steps / ${team.unrolled};
    const int columns = ${weights}_rows / 4;
    for (int column = (uint)worker % ${workers // team.slices}; column < columns; column += (uint)get_local_size(0) / ${team.slices})
        slice_sums[slice * columns + column] = ${fn["recurrent/shared"].column_sums(team.scheme, team.unrolled)}(
            ${weights}, staged, ${weights}_steps, ${"load_distance" if "load_distance" in dtypes else 0}, column, slice * turns / ${team.slices}, (slice + 1) * turns / ${team.slices});
}
</%def>

<%def name="add_slices(name, T)">
INLINE ${T} ${name}(__local const ${T} *sums, const int rows, const int slices)
{
    ${T} total = sums[0];
    for (int slice = 1; slice < slices; slice++) total += sums[slice * rows];
    return total;
}
</%def>

## The sum of row `row` of `weights` times the vector less `zero`.
<%def name="total(weights, row, zero)">
<%
    if f"{weights}_products" in dtypes:
        stored = f"{weights}_products[sequence * {weights}_rows + {row}]"
    else:
        T = "float" if dtypes[weights].kind == "f" else "int"
        stored = f"{fn['recurrent/shared'].add_slices(T)}((__local const {T} *)slice_sums + {row}, {weights}_rows, {weights}_slices)"
    if f"{weights}_corrections" in dtypes:
        stored += f" + {zero} * {lib['recurrent/team'].element(f'{weights}_corrections', row)}"
%>\
(${stored})
</%def>
