## One output for each work-item.
const int at = first + item, filter = (uint)at % filters, row = (uint)at / filters % rows;
const int matrix = (uint)at / filters / rows;
${lib["matmul/batch"].locate(rank, "x", "weights")}
x += row * x_row;
weights += filter * weights_row;
${ctype(accumulator)} sum = 0;
for (int k = 0; k < depth; k++)
    sum += ${lib.window.product(accumulator, "x[k * x_step]", "weights[k * weights_step]")};
${lib.formula.finish(formula, Lanes(1), "at", "filter", "sum")}
