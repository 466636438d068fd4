## A work-item multiplies a block of one matrix's rows with a range of its panels, a register tile at a time.
<%
    R, V, tiling = range(tile.rows), range(tile.vectors), lib["convolution/cpu_tile"]
    W, N = tiling.word(tile), Lanes(min(tile.width, 16))
    A = W if tile.pack == 1 else fn.simd.aliasing_int()
%>\
<%def name="finish()">
% if is_ragged:
if (filters - filter < ${N}) {
    #pragma nounroll
    for (int row = 0; row < own_rows; row++) {
        const ${W} *const totals = (const ${W} *)sums[row] + first;
        int lane = 0;
        #pragma nounroll
        for (; filter + lane + 4 <= filters; lane += 4) {
            const ${W}4 four = ${lib.memory.load(W, Lanes(4), "totals + lane", space="__private")};
            ${lib.formula.finish(formula, Lanes(4), "first_at + row * filters + lane", "filter + lane", "four")}
        }
        #pragma clang loop vectorize(disable) unroll(disable)
        for (; filter + lane < filters; lane++) {
            const int at = first_at + row * filters + lane;
            ${lib.formula.finish(formula, Lanes(1), "at", "filter + lane", "totals[lane]")}
        }
    }
    break;
}
% endif
${lib.formula.per_channel(formula, N, "filter")}
<% totals = lib.memory.load(W, N, f"(const {W} *)sums[row] + first", space="__private") %>\
#pragma nounroll
for (int row = 0; row < own_rows; row++) ${lib.formula.store(formula, N, "first_at + row * filters", totals)}
</%def>
const int first_panel = item % panel_blocks * block_panels, block = item / panel_blocks % row_blocks;
const int matrix = item / panel_blocks / row_blocks;
const int end_panel = panels - first_panel < block_panels ? panels : first_panel + block_panels;
const int end_row = rows - block * block_rows < block_rows ? rows : (block + 1) * block_rows;
__global const ${A} *a = (__global const ${A} *)x;
${lib["matmul/batch"].locate(rank, "a")}
for (int panel = first_panel; panel < end_panel; panel++)
    for (int first_row = block * block_rows; first_row < end_row; first_row += ${tile.rows}) {
        const int own_rows = end_row - first_row < ${tile.rows} ? end_row - first_row : ${tile.rows};
        __global const ${W} *w = (__global const ${W} *)weights + (matrix * panels + panel) * steps * ${tile.width};
% for r in R:
        __global const ${A} *const a${r} = a + (first_row + (${r} < own_rows ? ${r} : 0)) * x_row;
        ${W}${tile.lanes} ${", ".join(f"sum{r}_{v} = 0" for v in V)};
% endfor
        ${tiling.multiply(tile, "steps", "__global")}
        const ${W}${tile.lanes} sums[][${tile.vectors}] = {
% for r in R:
            {${", ".join(f"sum{r}_{v}" for v in V)}},
% endfor
        };
        ${fn.simd.keep_in_memory()}(sums);
        #pragma nounroll
        for (int first = 0; first < ${tile.width}; first += ${N}) {
            const int filter = panel * ${tile.width} + first, first_at = (matrix * rows + first_row) * filters + filter;
            ${finish()}
        }
    }
