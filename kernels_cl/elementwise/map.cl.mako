## Each work-item evaluates `span` consecutive elements, a row (the last merged axis) at a time.
<%
    N = Lanes(lanes)
    broadcast = [line.name for line in formula if line.kind in ("row", "column")]
    # Where y has strides, so has every tensor, and each pointer goes from row to row.
    place = "column" if "y_stride0" in dtypes else "at"
%>
int at = item * span;
const int end = size - at < span ? size : at + span;
% for name in broadcast:
__global const ${ctype(dtypes[name + "_in"])} *const ${name}_start = ${name}_in;
% endfor
% if place == "column":
__global ${ctype(dtypes["y"])} *const y_start = y;
% endif
while (at < end) {
% if rank == 1:
    const int stop = end;
    int column = 0;
% else:
    uint outer = (uint)at / length${rank - 1};
    int column = at - outer * length${rank - 1};
    const int stop = end - at < length${rank - 1} - column ? end : at + length${rank - 1} - column;
    % for axis in reversed(range(1, rank - 1)):
    const int index${axis} = outer % length${axis};
    outer /= length${axis};
    % endfor
    const int index0 = outer;
    % for name in broadcast:
    ${name}_in = ${name}_start + ${" + ".join(f"index{axis} * {name}_in_stride{axis}" for axis in range(rank - 1))};
    % endfor
    % if place == "column":
    y = y_start + ${" + ".join(f"index{axis} * y_stride{axis}" for axis in range(rank - 1))};
    % endif
% endif
    for (; at + ${int(N)} <= stop; at += ${int(N)}, column += ${int(N)})
        ${lib.formula.finish(formula, N, place, "column")}
% if ragged:
    for (; at < stop; at++, column++)
        ${lib.formula.finish(formula, Lanes(1), place, "column")}
% endif
}
