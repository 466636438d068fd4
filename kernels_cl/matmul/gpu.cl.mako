## A work-item multiplies a panel of `height` rows with one of four filters, in registers.
<%
    T, H, four = ctype(dtypes["x"]), Lanes(height), Lanes(4)
    W, after = register(dtypes["x"]), lib.memory.after
%>\
${lib.index.split("first + item", "panels", "all_row_panels", "panel")}
${lib.index.split("all_row_panels", "row_panels", "matrix", "row_panel")}
x = ${after(T, "x", f"all_row_panels * depth * {height}")};
weights = ${after(T, "weights", "(matrix * panels + panel) * depth * 4")};
${W}4 ${", ".join(f"sum{r} = 0" for r in range(height))};
for (int steps = depth; steps; steps--) {
    const ${W}${H} column = ${lib.memory.convert(W, H, lib.memory.load(T, H, "x", aligned=True))};
    const ${W}4 w = convert_${W}4(${lib.memory.load(T, four, "weights", aligned=True)});
% for r in range(height):
    sum${r} = ${"mad24" if W != "float" else "fma" if target.has_fma else "mad"}((${W}4)(${lib.lanes.one(height, "column", r)}), w, sum${r});
% endfor
    x = ${after(T, "x", height)};
    weights = ${after(T, "weights", 4)};
}
const int filter = panel * 4, first_row = row_panel * ${height};
for (int row = first_row; row < min(first_row + ${height}, rows); row++) {
    const int at = (matrix * rows + row) * filters + filter;
% if is_ragged:
    for (int lane = 0; lane < min(4, filters - filter); lane++) {
        ${lib.formula.finish(formula, Lanes(1), "at + lane", "filter + lane", "sum0.x")}
        sum0 = sum0.yzwx;
    }
% else:
    ${lib.formula.finish(formula, four, "at", "filter", "sum0", aligned=True)}
% endif
% for r in range(height - 1):
    sum${r} = sum${r + 1};
% endfor
}
