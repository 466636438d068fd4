## Loads a few vectors, and stores their lanes in another order. The last piece takes the remainder too.
<% T, N = ctype(dtypes["y"]), Lanes(len(sources[0])) %>
const int own_piece = item % pieces;
${lib["copy/axes"].locate(outer_rank, "item / pieces")}
const int end = own_piece == pieces - 1 ? length : (own_piece + 1) * span;
for (int next = own_piece * span; next < end; next += ${N}) {
    const int at = next < end - ${N} ? next : end - ${N};
    __global const ${T} *from = x + at * ${strides[0]};
    __global ${T} *to = y + at * ${strides[1]};
% for index in range(loads):
    const ${T}${N} v${index} = ${lib.memory.load(T, N, f"from + load{index}")};
% endfor
% for index, picks in enumerate(sources):
    ${lib.memory.store(T, N, f"to + store{index}", lib.shuffle.pick(T, N, [f"v{it}" for it in range(loads)], picks))}
% endfor
}
