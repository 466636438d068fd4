## A work-item takes `span` rows of one image, in vectors of neighbouring pixels. A row's last vector overlaps the one
## before. Each lane loads whole words of the source, and shifts its samples out of them.
<%
    N, pixels, block = Lanes(lanes), lib["frame/pixels"], 128
    rows, sides = (["top"], ["left"]) if method == "nearest" else (["top", "bottom"], ["left", "right"])
    # Two neighbouring units of up to two bytes fit one word.
    word_side = lambda plane, side: "left" if len(plane.samples) <= 2 else side
    words = list(dict.fromkeys((index, word_side(plane, side)) for index, plane in enumerate(planes) for side in sides))
    samples = [(index, plane, it, side) for index, plane in enumerate(planes) for it in dict.fromkeys(plane.samples) for side in sides]
    word_type = fn.memory.unaligned("int", Lanes(1))
    listed = lambda T, array: lib.memory.load(T, N, f"{array} + slot", space="__private")
    put = lambda array, value: lib.memory.store("int", N, f"{array} + slot", value, space="__private")
    channels = "red", "green", "blue"
%>\
<%def name="each_vector()">
#pragma nounroll
for (int slot = 0; slot < slots; slot += ${lanes}) {
    ${caller.body()}
}
</%def>\
const int image = item / bands, first_row = (item - image * bands) * span;
const int end_row = height - first_row < span ? height : first_row + span;
const int picture_bottom = picture_top + picture_height;

// The border comes first, since its vectors may reach into the picture.
{
    const int${N} red = fill, green = fill, blue = fill;
    ${pixels.finish(formula, N)}
    for (int row = first_row; row < end_row; row++) {
        const int gap = row >= picture_top && row < picture_bottom ? picture_left : width;
        #pragma nounroll
        for (int next = 0; next < gap; next += ${lanes})
            ${pixels.store(is_planar, N, "row", f"(next < width - {lanes} ? next : width - {lanes})")}
        #pragma nounroll
        for (int next = gap + picture_width; next < width; next += ${lanes})
            ${pixels.store(is_planar, N, "row", f"(next < width - {lanes} ? next : width - {lanes})")}
    }
}

const int from_row = first_row > picture_top ? first_row : picture_top;
const int to_row = end_row < picture_bottom ? end_row : picture_bottom;
const int last_vector = picture_width - ${lanes};
for (int start = 0; start < picture_width && from_row < to_row; start += ${block}) {
    // The rows share where each column's words lie, and where its samples lie in those.
    int ${", ".join(f"{side}_offsets{index}[{block}]" for index, side in words)};
    int ${", ".join(f"{side}_shifts_{it}[{block}]" for _, _, it, side in samples)};
    float fractions[${block}];
    const int slots = picture_width - start < ${block} ? picture_width - start : ${block};
    for (int slot = 0; slot < ((slots + ${lanes - 1}) & -${lanes}); slot++) {
        const int vector = start + (slot & -${lanes});
        const int column = (vector < last_vector ? vector : last_vector) + (slot & ${lanes - 1});
        ${pixels.locate("column", "column", "left", "right", "across")}
        fractions[slot] = across;
% for index, side in words:
<% unit = pixels.unit_offset(planes[index], side) %>\
        ${side}_offsets${index}[slot] = ${unit} < pitch${index} - 4 ? ${unit} : pitch${index} - 4;
% endfor
% for index, plane, sample, side in samples:
        ${side}_shifts_${sample}[slot] = 8 * (${pixels.unit_offset(plane, side)} + ${pixels.sample_offset(plane, sample, side)}
            - ${word_side(plane, side)}_offsets${index}[slot]);
% endfor
    }
    for (int row = from_row; row < to_row; row++) {
        ${pixels.locate("row", "row - picture_top", "top", "bottom", "down")}
        // Short loops, whose turns a core overlaps. In a single one, it would wait for each step in turn.
        int ${", ".join(f"{side}_{it}s[{len(rows)}][{block}]" for side in sides for it in channels)};
        #pragma nounroll
        for (int level = 0; level < ${len(rows)}; level++) {
% for index in range(len(planes)):
            __global const uchar *const row${index} = x + ${pixels.row_offset(planes, index, "(level ? bottom : top)")};
% endfor
            <%call expr="each_vector()">
% for index, side in words:
<% loads = (f"*(__global const {word_type} *)(row{index} + (uint){side}_offsets{index}[slot + {it}])" for it in range(lanes)) %>\
                const int${N} ${side}_word${index} = (int${N})(${", ".join(loads)});
% endfor
% for index, plane, sample, side in samples:
                const int${N} ${side}_${sample} = ${word_side(plane, side)}_word${index} >> ${listed("int", f"{side}_shifts_{sample}")} & 255;
% endfor
% for side in sides:
                ${pixels.convert(planes, colors, N, side)}
    % for it in channels:
                ${put(f"{side}_{it}s[level]", f"{side}_{it}")}
    % endfor
% endfor
            </%call>
        }
% if method != "nearest":
        <%call expr="each_vector()">
    % for it in channels:
        % for level, v in enumerate(rows):
            const int${N} ${", ".join(f"{v}_{side}_{it} = " + listed("int", f"{side}_{it}s[{level}]") for side in sides)};
        % endfor
    % endfor
            const float${N} across = ${listed("float", "fractions")};
            int${N} red, green, blue;
            ${pixels.blend(method, N)}
    % for it in channels:
            ${put(f"left_{it}s[0]", it)}
    % endfor
        </%call>
% endif
        <%call expr="each_vector()">
            const int${N} ${", ".join(f"{it} = " + listed("int", f"left_{it}s[0]") for it in channels)};
            ${pixels.finish(formula, N)}
            const int column = picture_left + (start + slot < last_vector ? start + slot : last_vector);
            ${pixels.store(is_planar, N, "row", "column")}
        </%call>
    }
}
