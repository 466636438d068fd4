## Transposes squares of 128-bit vectors in registers, `squares` of them at once.
## The last block along each axis takes the remainder, and its last tile overlaps the one before.
## Other sizes of blocks, and prefetching, are no faster.
<%
    W, side = ctype(dtypes["y"]), 16 // dtypes["y"].itemsize
    in_pairs = side * squares > 16
    T, N = ({32: "ushort", 64: "uint"}[16 * squares], Lanes(16)) if in_pairs else (W, Lanes(side * squares))
    loops = [("column", side), ("row", side * squares)][::-1 if rows_outside else 1]
%>
const int row_block = item % row_blocks, column_block = item / row_blocks % column_blocks;
${lib["copy/axes"].locate(outer_rank, "item / row_blocks / column_blocks")}
% for axis, step in loops:
const int ${axis}_end = ${axis}_block == ${axis}_blocks - 1 ? ${axis}s : (${axis}_block + 1) * block_${axis}s;
for (int next_${axis} = ${axis}_block * block_${axis}s; next_${axis} < ${axis}_end; next_${axis} += ${step}) {
    const int ${axis} = next_${axis} < ${axis}_end - ${step} ? next_${axis} : ${axis}_end - ${step};
% endfor
    __global const ${W} *from = x + row * x_row + column;
    __global ${W} *to = y + column * y_column + row;
% for index in range(side):
<% starts = [f"(__global const {T} *)(from + {index + it * side} * (ptrdiff_t)x_row)" for it in range(squares)] %>\
    const ${T}${N} row${index} = (${T}${N})(${", ".join(lib.memory.load(T, Lanes(N // squares), it) for it in starts)});
% endfor
    ${lib.shuffle.transpose_squares(T, N, side, W if in_pairs else None)}
% for index in range(side):
    ${lib.memory.store(T, N, f"(__global {T} *)(to + {index} * (ptrdiff_t)y_column)", f"turned{index}")}
% endfor
}
}
