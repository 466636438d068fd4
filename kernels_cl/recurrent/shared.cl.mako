## Products whose rows are summed before the block that needs them, on weights packed for the GPU convolutions.
## Either the sequence's work-group does that, as a `team` (a Team, from kernels/recurrence/gpu.py), and leaves
## each slice's sums in local memory; or a convolution has left them in `<weights>_products`.
<%!
    from clbackend.kernels.convolution.gpu_launches import Tile

    SEARCHERS = 16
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

## The vector, filled up with zeros to whole steps.
<%def name="operand(team)">((__local ${ctype(team.scheme.x)} *)staged)</%def>

## A few work-items each find the extremes of a share of the vector, and leave them where the sums will be.
<%def name="search(vector, length)">
if (worker < ${SEARCHERS}) {
    float2 found = 0.0f;
    for (int i = worker; i < ${length}; i += ${SEARCHERS}) {
        const float element = ${lib["recurrent/team"].element(vector, "i")};
        found = fmax(found, (float2)(-element, element));
    }
    ((__local float2 *)slice_sums)[worker] = found;
}
</%def>

<%def name="merged(name)">
INLINE float2 ${name}(__local const float4 *pairs)
{
    float4 found = pairs[0];
    for (int at = 1; at < ${SEARCHERS // 2}; at++) found = fmax(found, pairs[at]);
    return (float2)(-fmax(found.x, found.z), fmax(found.y, found.w));
}
</%def>

## The least and the greatest, after `search` and a barrier.
<%def name="extremes()">${fn["recurrent/shared"].merged()}((__local const float4 *)slice_sums)</%def>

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
## Where the rows make whole columns, the first slice takes the vector's `zero` out of its sums.
<%def name="multiply(weights, team, workers, zero)">
<%
    correction = ""
    if f"{weights}_column_corrections" in dtypes:
        pointer = lib.memory.after("int", f"{weights}_column_corrections", "4 * column")
        correction = f" + (slice ? 0 : {zero}) * {lib.memory.load('int', Lanes(4), pointer, aligned=True)}"
%>\
{
    const uint slice = (uint)worker / ${workers // team.slices}, turns = (uint)${weights}_steps / ${team.unrolled};
    const int columns = ${weights}_rows / 4;
    for (int column = (uint)worker % ${workers // team.slices}; column < columns; column += (uint)get_local_size(0) / ${team.slices})
        slice_sums[slice * columns + column] = ${fn["recurrent/shared"].column_sums(team.scheme, team.unrolled)}(
            ${weights}, staged, ${weights}_steps, ${"load_distance" if "load_distance" in dtypes else 0}, column, slice * turns / ${team.slices}, (slice + 1) * turns / ${team.slices})${correction};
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
