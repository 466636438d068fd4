## Transposes squares of 128-bit vectors in registers, `halves` of them at once.
## The last block along each axis takes the remainder, and its last tile overlaps the one before.
<%
    T, side = ctype(dtypes["y"]), 16 // dtypes["y"].itemsize
    N = Lanes(side * halves)
    stages = side.bit_length() - 1
%>
const int patches = (column_blocks + ${patch - 1}) / ${patch};
const int row_block = item / ${patch} % row_blocks;
const int column_block = item / ${patch} / row_blocks % patches * ${patch} + item % ${patch};
if (column_block >= column_blocks) return;
${lib["copy/axes"].locate(outer_rank, f"item / {patch} / row_blocks / patches")}
const int row_end = row_block == row_blocks - 1 ? rows : (row_block + 1) * block_rows;
const int column_end = column_block == column_blocks - 1 ? columns : (column_block + 1) * block_columns;
for (int next_column = column_block * block_columns; next_column < column_end; next_column += ${side}) {
    const int column = next_column < column_end - ${side} ? next_column : column_end - ${side};
    for (int next_row = row_block * block_rows; next_row < row_end; next_row += ${N}) {
        const int row = next_row < row_end - ${N} ? next_row : row_end - ${N};
        __global const ${T} *from = x + row * x_row + column;
        __global ${T} *to = y + column * y_column + row;
% for index in range(side):
<% parts = [lib.memory.load(T, Lanes(side), f"from + {index + half * side} * (ptrdiff_t)x_row") for half in range(halves)] %>\
        const ${T}${N} s0_${index} = (${T}${N})(${", ".join(parts)});
% endfor
% for stage in range(stages):
    % for index in range(side):
        const ${T}${N} s${stage + 1}_${index} = ${lib.shuffle.interleave(T, N, f"s{stage}_{index // 2}", f"s{stage}_{(index + side) // 2}", index % 2, side)};
    % endfor
% endfor
% for index in range(side):
        ${lib.memory.store(T, N, f"to + {index} * (ptrdiff_t)y_column", f"s{stages}_{index}")}
% endfor
    }
}
