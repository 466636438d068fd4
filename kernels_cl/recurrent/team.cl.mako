## The `workers` work-items of a group share one sequence, and meet in global memory.

<%def name="begin(workers)">const int worker = item % ${workers}, sequence = item / ${workers};</%def>

## Opens a loop over this worker's share of `count` indices `i`.
<%def name="share(count, workers)">for (int i = worker; i < ${count}; i += ${workers})</%def>

<%def name="meet(workers)">${"barrier(CLK_GLOBAL_MEM_FENCE);" if workers > 1 else ""}</%def>

## Points `state` at this sequence's row, and fills that from `state_before`, which may be the same memory.
<%def name="resume(state, count, workers)">
${state} += sequence * ${count};
${lib["recurrent/team"].share(count, workers)} ${state}[i] = ${state}_before[sequence * ${count} + i];
</%def>

## The sum of weights * (x - zero). W and X are their NumPy dtypes.
<%def name="dot(name, W, X)">
<% T, N = register(X), Lanes(16 if target.name == "cpu" else 4) %>\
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
