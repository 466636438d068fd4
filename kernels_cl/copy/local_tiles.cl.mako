## A work-group transposes one square through local memory, so that reads and writes are both coalesced.
## The extra column keeps a column's words in different banks.
__local ${ctype(dtypes["y"])} tile[${side}][${side + 1}];
const int lane = get_local_id(0) % ${side}, line = get_local_id(0) / ${side};
const int across = (columns + ${side - 1}) / ${side}, down = (rows + ${side - 1}) / ${side};
const int square = first + get_group_id(0);
const int column = square % across * ${side}, row = square / across % down * ${side};
${lib["copy/axes"].locate(outer_rank, "square / across / down")}
% for step in range(0, side, lines):
if (row + line + ${step} < rows && column + lane < columns)
    tile[line + ${step}][lane] = x[(row + line + ${step}) * x_row + column + lane];
% endfor
barrier(CLK_LOCAL_MEM_FENCE);
% for step in range(0, side, lines):
if (column + line + ${step} < columns && row + lane < rows)
    y[(column + line + ${step}) * y_column + row + lane] = tile[lane][line + ${step}];
% endfor
