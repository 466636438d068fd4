## Each work-item reduces one window.
<% T = ctype(dtypes["y"]) %>\
int rest = first + item, corner = 0;
% for axis in reversed(range(rank)):
corner += rest % length${axis} * stride${axis};
rest /= length${axis};
% endfor
${T} total = *initial;
% for axis in range(rank):
for (int tap${axis} = 0; tap${axis} < taps${axis}; tap${axis}++)
% endfor
{
    const ${T} element = x[corner + ${" + ".join(f"tap{axis} * gap{axis}" for axis in range(rank))}];
    total = ${lib["ordered/combine"].combine(operation, dtypes["y"], "total", "element")};
}
y[first + item] = total;
