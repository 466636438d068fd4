## Adds up one output's partial sums, and finishes it.
${ctype(dtypes["partial"])} sum = 0;
for (int slice = 0; slice < slices; slice++)
    sum += partial[slice * items + item];
${lib.formula.finish(formula, Lanes(1), "(item / filters * pitch + item % filters)", "item % filters", "sum")}
