## Adds up one output's partial sums, and finishes it.
${lib.index.split("item", "filters", "pixel", "filter")}
${ctype(dtypes["partial"])} sum = ${"corrections[filter]" if "corrections" in dtypes else 0};
for (int slice = 0; slice < slices; slice++)
    sum += *${lib.memory.after(ctype(dtypes["partial"]), "partial", "slice * items + item")};
${lib.formula.finish(formula, Lanes(1), ("pixel * pitch + filter",), ("filter",), "sum")}
