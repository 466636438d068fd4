## Each work-item fills `span` steps of one panel. A step has `pack` elements for each of `width` lanes.
<%
    T, N = ctype(dtypes["y"]), Lanes(min(width, 16))
    def centred(element):
        return element if T == "float" else f"({T})({element} - zero)"
%>\
const uint place = first + item;
const int first_step = place % spans * span, panel = place / spans % panels, matrix = place / spans / panels;
const int end_step = steps - first_step < span ? steps : first_step + span;
const int lanes = count - panel * ${width} < ${width} ? count - panel * ${width} : ${width};
${lib["matmul/batch"].locate(rank, "x")}
x += panel * ${width} * lane_stride;
y += (matrix * panels + panel) * steps * ${width * pack};
int step = first_step;
% if width > 1 and pack == 1 and T == ctype(dtypes["x"]) == "float" and has_adjacent_lanes:
for (; lanes == ${width} && step < end_step; step++) {
    % for lane in range(0, width, N):
<% elements = lib.memory.load(T, N, f"x + step * step_stride + {lane}") %>\
    ${lib.memory.store(T, N, f"y + step * {width} + {lane}", elements, aligned=True)}
    % endfor
}
% else:
for (; lanes == ${width} && step < end_step && (step + 1) * ${pack} <= depth; step++) {
    __global const ${ctype(dtypes["x"])} *const from = x + step * ${pack} * step_stride;
    % for lane in range(width):
        % for part in range(pack):
    y[step * ${width * pack} + ${lane * pack + part}] = ${centred(f"from[{lane} * lane_stride + {part} * step_stride]")};
        % endfor
    % endfor
}
% endif
for (; step < end_step; step++)
    for (int at = 0; at < ${width * pack}; at++) {
        const int lane = at / ${pack}, k = step * ${pack} + at % ${pack};
        const bool exists = lane < lanes && k < depth;
        y[step * ${width * pack} + at] = exists ? ${centred("x[lane * lane_stride + k * step_stride]")} : 0;
    }
