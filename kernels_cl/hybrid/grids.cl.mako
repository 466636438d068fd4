## One row for each work-item.
const float4 grid = ${fn.hybrid.grid(asymmetric)}(x + item * length, length);
scales[item] = grid.x;
inverses[item] = grid.y;
zeros[item] = grid.z;
