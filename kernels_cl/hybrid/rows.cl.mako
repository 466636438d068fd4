## A work-item quantizes `span` rows, four at a time: the divisions of their grids then overlap.
## A row's last vector overlaps the one before it.
<% N = Lanes(lanes) %>\
const int end = rows - item * span < span ? rows : (item + 1) * span;
for (int first = item * span; first < end; first += 4) {
    const int count = end - first < 4 ? end - first : 4;
    float4 grids[4];
    #pragma nounroll
    for (int it = 0; it < count; it++) grids[it] = ${fn.hybrid.grid(asymmetric)}(x + (first + it) * length, length);
    #pragma nounroll
    for (int row = first; row < first + count; row++) {
        const float4 grid = grids[row - first];
        scales[row] = grid.x;
        zeros[row] = grid.z;
        for (int next = 0; next < length; next += ${lanes}) {
            const int at = row * length + (next < length - ${lanes} ? next : length - ${lanes});
            const int${N} code = ${fn.hybrid.code(N)}(${lib.memory.load("float", N, "x + at")}, grid.y, grid.z);
            ${lib.memory.write(dtypes["codes"], N, "codes + at", "code + (int)grid.z" if dtypes["codes"].itemsize == 1 else "code")}
        }
    }
}
