## Each work-item loads a few vectors, and stores their lanes in the order of `sources`. Along each axis of the
## grid the last block overlaps the one before it. `loads` and `stores` are each a Side, from kernels/copy/gpu.py.
## Along a run, whose block is one vector, the work-items move on together until it ends.
<%
    T, size, after = ctype(dtypes["y"]), dtypes["y"].itemsize, lib.memory.after
    Loaded = f"{T}{Lanes(loads.lanes)}"

    def lane(position):
        return lib.lanes.one(loads.lanes, f"loaded{position // loads.lanes}", position % loads.lanes)

    def moved(name, move, qualifier):
        if not is_run:
            return after(T, name, f"{name}_move{move}", qualifier, signed=True)
        return after(T, f"first_{name}", "along" if name == "y" or loads.lanes > 1 else 0, qualifier)

    def pieces(side):
        """The C type and lanes of one access, and the word at which each access of a vector starts."""
        carrier = {1: ("uchar", 1), 2: ("ushort", 1)}.get(side.alignment, ("uint", side.alignment // 4))
        return carrier[0], Lanes(carrier[1]), range(0, side.lanes, side.alignment // size)
%>\
const int rest${rank} = (first + item) / ${patch};
% for axis in reversed(range(rank)):
    % if axis:
${lib.index.split(f"rest{axis + 1}", f"count{axis}", f"rest{axis}", f"block{axis}")}
    % else:
const int block0 = rest1;
    % endif
<% number = f"(block{axis} * {patch} + (first + item) % {patch})" if axis == rank - 2 else f"block{axis}" %>\
const int index${axis} = ${f"min({number} * step{axis}, last{axis})" if f"step{axis}" in dtypes else number};
% endfor
x = ${after(T, "x", " + ".join(f"index{axis} * x_stride{axis}" for axis in range(rank)), signed=True)};
y = ${after(T, "y", " + ".join(f"index{axis} * y_stride{axis}" for axis in range(rank)), "", signed=True)};
% if is_run:
__global const ${T} *const first_x = x;
__global ${T} *const first_y = y;
const uint room = last${rank - 1} - index${rank - 1}, sweep = count${rank - 1} * step${rank - 1};
uint next = 0;
do {
const uint along = min(next, room);
% endif

<% C, M, starts = pieces(loads) %>\
% for vector, move in enumerate(loads.moves):
x = ${moved("x", move, "const")};
<% parts = [lib.memory.load(C, M, f"(__global const {C} *)(x + {it})", aligned=True) for it in starts] %>\
const ${Loaded} loaded${vector} = as_${Loaded}((${C}${Lanes(M * len(parts))})(${", ".join(parts)}));
% endfor
<% C, M, starts = pieces(stores) %>\
% for move, positions in zip(stores.moves, sources):
y = ${moved("y", move, "")};
    % for start in starts:
<% picked = f"({T}{Lanes(starts.step)})({', '.join(map(lane, positions[start : start + starts.step]))})" %>\
${lib.memory.store(C, M, f"(__global {C} *)(y + {start})", f"as_{C}{M}({picked})", aligned=True)}
    % endfor
% endfor
% if is_run:
} while ((next += sweep) < room + step${rank - 1});
% endif
