## Copies four elements of x to y, whose depth is filled up to whole quads.
<% T = ctype(dtypes["y"]) %>\
${lib.index.split("item", "quads", "pixel", "quad")}
const int left = depth - 4 * quad;
__global const ${T} *from = ${lib.memory.after(T, "x", "pixel * depth + 4 * quad")};
${T}4 elements = (${T}4)((${T})filler);
elements.s0 = from[0];
% for lane in (1, 2, 3):
if (left > ${lane}) elements.s${lane} = from[${lane}];
% endfor
${lib.memory.store(T, Lanes(4), lib.memory.after(T, "y", "4 * item", ""), "elements", aligned=True)}
