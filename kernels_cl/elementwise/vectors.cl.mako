## One vector for each work-item. A row (the last merged axis) is whole vectors, so every access is aligned.
<% N = Lanes(lanes) %>\
const int vector = first + item;
% if rank == 1:
const int column = 0;
% else:
${lib.index.split("vector", "row_vectors", f"rest{rank - 2}", "within_row")}
const int column = within_row * ${lanes};
    % for axis in reversed(range(1, rank - 1)):
${lib.index.split(f"rest{axis}", f"length{axis}", f"rest{axis - 1}", f"index{axis}")}
    % endfor
const int index0 = rest0;
    % for name in (it for it in dtypes if f"{it}_stride0" in dtypes):
<% offset = " + ".join(f"index{axis} * {name}_stride{axis}" for axis in range(rank - 1)) %>\
${name} = ${lib.memory.after(ctype(dtypes[name]), name, offset, "" if name == "y" else "const", signed="y_stride0" in dtypes)};
    % endfor
% endif
const int at = ${"column" if "y_stride0" in dtypes else f"vector * {lanes}"};
% if ragged:
if (size - at < ${lanes}) {
    for (int lane = 0; lane < size - at; lane++)
        ${lib.formula.finish(formula, Lanes(1), ("at + lane",), ("column + lane",))}
    return;
}
% endif
${lib.formula.finish(formula, N, ("at",), ("column",), aligned=True)}
