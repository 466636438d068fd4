## One axis of the shape that two shapes broadcast to. They lack `a_missing` and `b_missing` leading axes.
<% T = ctype(dtypes["y"]) %>\
const ${T} left = item < a_missing ? 1 : a[item - a_missing], right = item < b_missing ? 1 : b[item - b_missing];
if (left != right && left != 1 && right != 1) ${lib.fault.report("fault", "item")}
y[item] = left == 1 ? right : left;
