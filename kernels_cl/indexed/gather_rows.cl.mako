## A gather in which each work-item copies `span` whole rows.
<% T, N = ctype(dtypes["y"]), Lanes(16) %>\
int row = item * span;
const int end = rows - row < span ? rows : row + span;
while (row < end) {
    const int table = row / count, first_entry = table / tables * count;
    for (int i = row - table * count; i < count && row < end; i++, row++) {
        ${lib["indexed/rows"].find(depth, "first_entry + i")}
        __global ${T} *to = y + row * width;
        if (source < 0) {
            for (int at = 0; at < width; at++) to[at] = 0;
            continue;
        }
        __global const ${T} *from = x + (table * table_rows + source) * width;
        if (width == 1) {
            *to = *from;
            continue;
        }
        int at = 0;
        for (; at + 16 <= width; at += 16) {
            ${lib.memory.store(T, N, "to + at", lib.memory.load(T, N, "from + at"))}
        }
        for (; at < width; at++) to[at] = from[at];
    }
}
