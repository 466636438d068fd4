## Transposes squares of 128-bit vectors in registers, `squares` of them at once.
## The last block along each axis takes the remainder, and its last tile overlaps the one before.
## Other sizes of blocks, and prefetching, are no faster.
##
## Rows that are a large power of two apart share a few sets of the cache, which drops their lines before the next
## tile needs them. With `by_lines`, a square of whole lines is therefore copied to the stack, and finished from there.
<%
    W, side = ctype(dtypes["y"]), 16 // dtypes["y"].itemsize
    in_pairs, line = side * squares > 16, 4 * side
    T, N = ({32: "ushort", 64: "uint"}[16 * squares], Lanes(16)) if in_pairs else (W, Lanes(side * squares))
    loops = [("column", line if by_lines else side), ("row", line if by_lines else side * squares)]
%>
<%def name="tile(source, pitch, space, target)">
% for index in range(side):
<% starts = [f"({space} const {T} *)({source} + {index + it * side} * (ptrdiff_t){pitch})" for it in range(squares)] %>\
const ${T}${N} row${index} = (${T}${N})(${", ".join(lib.memory.load(T, Lanes(N // squares), it, space=space) for it in starts)});
% endfor
${lib.shuffle.transpose_squares(T, N, side, W if in_pairs else None)}
% for index in range(side):
${lib.memory.store(T, N, f"(__global {T} *)({target} + {index} * (ptrdiff_t)y_column)", f"turned{index}")}
% endfor
</%def>
const int row_block = item % row_blocks, column_block = item / row_blocks % column_blocks;
${lib["copy/axes"].locate(outer_rank, "item / row_blocks / column_blocks")}
% for axis, step in reversed(loops) if rows_outside else loops:
const int ${axis}_end = ${axis}_block == ${axis}_blocks - 1 ? ${axis}s : (${axis}_block + 1) * block_${axis}s;
for (int next_${axis} = ${axis}_block * block_${axis}s; next_${axis} < ${axis}_end; next_${axis} += ${step}) {
    const int ${axis} = next_${axis} < ${axis}_end - ${step} ? next_${axis} : ${axis}_end - ${step};
% endfor
    __global const ${W} *from = x + row * x_row + column;
    __global ${W} *to = y + column * y_column + row;
% if by_lines:
    uint16 lines[${line}];
    #pragma nounroll
    for (int at = 0; at < ${line}; at++) lines[at] = ${lib.memory.load("uint", Lanes(16), "from + at * (ptrdiff_t)x_row")};
    #pragma nounroll
    for (int across = 0; across < ${line}; across += ${side})
        #pragma nounroll
        for (int down = 0; down < ${line}; down += ${side * squares}) {
            ${tile(f"(const {W} *)lines + down * {line} + across", line, "__private", "to + across * (ptrdiff_t)y_column + down")}
        }
% else:
    ${tile("from", "x_row", "__global", "to")}
% endif
}
}
