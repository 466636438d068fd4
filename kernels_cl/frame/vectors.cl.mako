## A work-item stores N neighbouring pixels as whole vectors. It samples one after another, which takes few registers.
<%
    N, one, pixels = Lanes(lanes), Lanes(1), lib["frame/pixels"]
    corners = [(v, h) for v in ("top", "bottom") for h in ("left", "right")][: 1 if method == "nearest" else 4]
%>\
${lib.index.split("first + item", "vectors", "any_row", "vector")}
${lib.index.split("any_row", "height", "image", "row")}
int${N} red = fill, green = fill, blue = fill;
const int picture_row = row - picture_top;
if ((uint)picture_row < (uint)picture_height) {
    ${pixels.locate("row", "picture_row", "top", "bottom", "down")}
% for lane in range(lanes):
    const int column${lane} = vector * ${lanes} + ${lane} - picture_left;
    if ((uint)column${lane} < (uint)picture_width) {
        ${pixels.locate("column", f"column{lane}", "left", "right", "across")}
    % for v, h in corners:
        % for index, plane in enumerate(planes):
<% unit, size = f"{v}_{h}_unit{index}", Lanes(len(plane.samples)) %>\
        __global const uchar *const ${unit}_at = ${lib.memory.after("uchar", "x", f"{pixels.row_offset(planes, index, v)} + {pixels.unit_offset(plane, h)}")};
            % if size in (2, 4):
        const uint ${unit} = *(__global const ${"ushort" if size == 2 else "uint"} *)${unit}_at;
            % endif
            % for sample in dict.fromkeys(plane.samples):
<% offset = pixels.sample_offset(plane, sample, h) %>\
        const int ${v}_${h}_${sample} = ${f"{unit} >> 8 * {offset} & 255" if size in (2, 4) else f"{unit}_at[{offset}]"};
            % endfor
        % endfor
        ${pixels.convert(planes, colors, one, f"{v}_{h}")}
    % endfor
        ${pixels.blend(method, one, lib.lanes.one(N, "", lane))}
    }
% endfor
}
${pixels.finish(formula, N)}
${pixels.store(is_planar, N, "row", f"vector * {lanes}")}
