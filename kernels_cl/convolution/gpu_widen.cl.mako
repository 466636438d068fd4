## Converts four elements of x to the type of y, whose depth may be filled up to whole loads.
<% X, Y, N, after = ctype(dtypes["x"]), ctype(dtypes["y"]), Lanes(4), lib.memory.after %>\
% if is_filled:
${lib.index.split("item", "quads", "pixel", "part")}
x = ${after(X, "x", "pixel * depth + 4 * part")};
${X}4 elements = (${X}4)((${X})filler);
    % for lane in range(4):
if (4 * part + ${lane} < depth) elements.s${lane} = x[${lane}];
    % endfor
% else:
const ${X}4 elements = ${lib.memory.load(X, N, after(X, "x", "4 * item"), aligned=True)};
% endif
${lib.memory.store(Y, N, after(Y, "y", "4 * item", ""), f"convert_{Y}4(elements)", aligned=True)}
