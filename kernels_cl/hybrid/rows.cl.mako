## A work-item quantizes `span` rows, four at a time: the divisions of their grids then overlap.
## A row's last vector overlaps the one before it.
<% N = Lanes(lanes) %>\
const int end = rows - item * span < span ? rows : (item + 1) * span;
for (int first = item * span; first < end; first += 4) {
    const int count = end - first < 4 ? end - first : 4;
    float4 grids[4];
    #pragma nounroll
    for (int it = 0; it < count; it++)
        grids[it] = ${lib.hybrid.grid_for_codes(asymmetric)}(${fn.hybrid.extremes()}(x + (first + it) * length, length));
    #pragma nounroll
    for (int row = first; row < first + count; row++) {
        const float4 grid = grids[row - first];
        scales[row] = grid.x;
        zeros[row] = grid.z;
        for (int next = 0; next < length; next += ${lanes}) {
            const int at = row * length + (next < length - ${lanes} ? next : length - ${lanes});
            ${lib.hybrid.store_codes(N, "at")}
        }
    }
}
