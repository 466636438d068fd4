## Each work-item owns `band` rows and `columns` columns of `y`, and takes in the entries that fall there.
<% T = ctype(dtypes["y"]) %>\
const int first_row = item / strips * band, left = item % strips * columns;
const int count = width - left < columns ? width - left : columns;
for (int entry = start; entry < stop; entry++) {
    const int row = places[entry];
    if (row < first_row || row - first_row >= band) continue;
    __global ${T} *to = y + row * width + left;
    __global const ${T} *from = x + entry * width + left;
    for (int at = 0; at < count; at++) {
        to[at] = ${lib["ordered/combine"].combine(operation, dtypes["y"], "to[at]", "from[at]")};
    }
}
