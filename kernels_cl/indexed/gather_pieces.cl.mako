## A gather in which each work-item copies `lanes` words, and `span` neighbours share a row.
<% T, N = ctype(dtypes["y"]), Lanes(lanes) %>\
const int row = (uint)item / span, table = (uint)row / count;
${lib["indexed/rows"].find(depth, "(uint)table / tables * count + (row - table * count)")}
${T}${N} piece = 0;
if (source >= 0) {
    x += (table * table_rows + source) * width + (item - row * span) * ${lanes};
    piece = ${lib.memory.load(T, N, "x", aligned=True)};
}
${lib.memory.store(T, N, f"y + item * {lanes}", "piece", aligned=True)}
