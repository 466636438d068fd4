## How work-items share a sequence. A time step is a series of named blocks, the phases of `kernels/recurrence.py`.
## If `phase` is None, the `workers` work-items of a group run them all, and meet in global memory before each.
## Otherwise the kernel runs only that one, with `width` work-items for each sequence.

<%def name="begin()">
% if phase:
const int worker = (first_item + item) % width, sequence = (first_item + item) / width;
% else:
const int worker = item % ${workers}, sequence = item / ${workers};
% endif
</%def>

## This step's row of the input and the output. With a `period`, the sequence starts over after so many steps.
<%def name="row()">first_row + ${"time % period" if "period" in dtypes else "time"} * time_stride + sequence * sequence_stride</%def>

<%def name="meet()">${"barrier(CLK_GLOBAL_MEM_FENCE);" if workers > 1 else ""}</%def>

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

## A block that multiplies by the `length` elements of `vector`. For hybrid weights, another quantizes them first.
<%def name="product(name, count, vector, length)">
<% multiply = caller.body %>
% if "codes" in dtypes and phase in (None, name, f"{vector}_codes"):
${meet()}
const float4 ${vector}_grid = ${fn.hybrid.grid(asymmetric)}(${vector}, ${length});
<%call expr="block(vector + '_codes', length, meets=False)">
    codes[i] = ${fn.hybrid.code(Lanes(1))}(${vector}[i], ${vector}_grid.y, ${vector}_grid.z);
</%call>
% endif
<%call expr="block(name, count)">${multiply()}</%call>
</%def>

## Points `state` at this sequence's row, and fills that from `state_before`, which may be the same memory.
<%def name="resume(state, count)">
${state} += sequence * ${count};
<%call expr="block(state + '_before', count, meets=False)">
    ${state}[i] = ${state}_before[sequence * ${count} + i];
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
