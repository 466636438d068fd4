## How work-items share a sequence. A time step is a series of named blocks, the phases of `kernels/recurrence/`.
## If `phase` is None, the `workers` work-items of a group run them all, and meet in global memory before each.
## Otherwise the kernel runs only that one, with `width` work-items for each sequence.
## The products that `sharing` names are summed before the block that needs them: see `shared.cl.mako`.

<%def name="begin()">
% if phase:
const int worker = (first_item + item) % width, sequence = (first_item + item) / width;
% else:
const int worker = (uint)item % ${workers}, sequence = (uint)item / ${workers};
    % if sharing:
${lib["recurrent/shared"].declare(dict(sharing))}
    % endif
% endif
</%def>

## This step's row of the input and the output. With a `period`, the sequence starts over after so many steps.
<%def name="row()">first_row + ${"time % period" if "period" in dtypes else "time"} * time_stride + sequence * sequence_stride</%def>

## An element, to read or write. A Mali takes several instructions to extend the sign of an ordinary index.
<%def name="element(tensor, index)">
${f"(*{lib.memory.after(ctype(dtypes[tensor]), tensor, index, '')})" if target.steps_addresses else f"{tensor}[{index}]"}
</%def>

<%def name="own_cell()">${lib["recurrent/team"].element("cell", "i")}</%def>

<%def name="meet()">${f"barrier(CLK_GLOBAL_MEM_FENCE{' | CLK_LOCAL_MEM_FENCE' if sharing else ''});" if workers > 1 else ""}</%def>

## Runs its body for this work-item's share of `count` indices `i`.
<%def name="block(name, count, meets=True)">
% if not phase:
${meet() if meets else ""}
## Given a constant stride, PoCL 3.1 vectorizes a group's loop with AVX-512's gathers, and then overruns its end.
for (int i = worker; i < ${count}; i += ${"(int)get_local_size(0)" if workers > 1 else 1}) {
    ${caller.body()}
}
% elif phase == name:
{
    const int i = worker;
    ${caller.body()}
}
% endif
</%def>

## A block that multiplies `weights` by the `length` elements of `vector`. For hybrid ones, another quantizes it first.
<%def name="product(name, count, weights, vector, length)">
<% multiply = caller.body %>
% if weights in dict(sharing):
${shared_product(name, count, weights, vector, length, multiply)}
% else:
    % if "codes" in dtypes and weights in dtypes and phase in (None, name, f"{vector}_codes"):
${meet()}
const float4 ${vector}_grid = ${fn.hybrid.grid(asymmetric)}(${vector}, ${length});
<%call expr="block(vector + '_codes', length, meets=False)">
    codes[i] = ${fn.hybrid.code(Lanes(1))}(${vector}[i], ${vector}_grid.y, ${vector}_grid.z);
</%call>
    % endif
<%call expr="block(name, count)">${multiply()}</%call>
% endif
</%def>

## The same, after the group or another kernel has summed the rows. Each work-item stages what it wrote itself.
<%def name="shared_product(name, count, weights, vector, length, multiply)">
<%
    shared, team, is_hybrid = lib["recurrent/shared"], dict(sharing)[weights], "grids" in dtypes
    grid = f"const float4 {vector}_grid = *{lib.memory.after('float4', 'grids', 'sequence')};" if is_hybrid else ""
    element = lib["recurrent/team"].element(vector, "i")
    if is_hybrid:
        element = f"{fn.hybrid.code(Lanes(1))}({element}, {vector}_grid.y, {vector}_grid.z) + (int){vector}_grid.z"
%>
% if is_hybrid and team:
${meet()}
${shared.search(vector, length)}
% endif
% if is_hybrid:
<% extremes = shared.extremes() if team else f"{fn.hybrid.extremes()}({vector}, {length})" %>\
<%call expr="block(vector + '_grid', 1)">
    ((__global float4 *)grids)[sequence] = ${fn.hybrid.grid_between(asymmetric)}(${extremes});
</%call>
% endif
% if team:
<%call expr="block(None, f'(({length} + {team.filled_to - 1}) & {-team.filled_to})', meets=is_hybrid)">
    ${grid}
    ${shared.operand(team)}[i] = i < ${length} ? ${element} : 0;
</%call>
${meet()}
{
    ${grid}
    ${shared.multiply(weights, team, workers, f"(int){vector}_grid.z" if is_hybrid else f"{vector}_zero")}
}
% elif is_hybrid:
<%call expr="block(vector + '_codes', length)">
    ${grid}
    ${vector}_codes[sequence * ${length} + i] = ${element};
</%call>
% endif
<%call expr="block(name, count)">
    ${grid}
    ${multiply()}
</%call>
</%def>

## Points `state` at this sequence's row, which starts as `state_before`. That may be the same memory.
<%def name="resume(state, count)">
${state} = ${lib.memory.after(ctype(dtypes[state]), state, f"sequence * {count}", "")};
<%call expr="block(state + '_before', count, meets=False)">
    if (first_time == 0) ${state}[i] = ${state}_before[sequence * ${count} + i];
</%call>
</%def>

## The sum of weights * (x - zero). W and X are their NumPy dtypes.
<%def name="dot(name, W, X)">
<% T, N = register(X), Lanes(16 if target.is_cpu else 4) %>\
INLINE ${T} ${name}(__global const ${ctype(W)} *weights, __global const ${ctype(X)} *x, const ${T} zero, const int count)
{
    ${T}${N} sums = 0;
    int k = 0;
    for (; k + ${N} <= count; k += ${N})
        sums += ${lib.memory.read(W, N, "weights + k")} * (${lib.memory.read(X, N, "x + k")} - zero);
    const ${T}4 quarters = ${" + ".join(lanes_of("sums", start, 4) for start in range(0, N, 4))};
    ${T} sum = (quarters.x + quarters.y) + (quarters.z + quarters.w);
    for (; k < count; k++) sum += weights[k] * (x[k] - zero);
    return sum;
}
</%def>
