## The tile of gpu_tile.cl.mako, a column of its inputs at a time. A pixel is stored after its last column.
## For each four rows and each channel, `words` says where a word's bytes come from, and `counts` which are its own.
<%!
    from collections import defaultdict
%>
<%
    tile, after, dot = lib["depthwise/gpu_tile"], lib.memory.after, fn.dot.dot4()
    N, X, rows = Lanes(lanes), ctype(dtypes["x"]), range(words[-1][0][-1][0] + 1)
    stored, to_signed = "uint" if lanes == 4 else "ushort", " ^ 0x80808080u" * (dtypes["x"].kind == "u")

    def packed(distance, word):
        """Mesa moves a byte in half an instruction. Intel's compiler would move each anew for every product."""
        if target.steps_addresses:
            return f"(char4)({', '.join(f'as_char4(input{distance}_{row}).s{source}' for row, source in word)})"
        masks = defaultdict(int)
        for byte, (row, source) in enumerate(word):
            masks[f"input{distance}_{row} {'<<' if byte > source else '>>'} {8 * abs(byte - source)}"] += 255 << 8 * byte
        return f"as_char4({' | '.join(f'({moved} & {mask:#x}u)' for moved, mask in masks.items())})"
%>\
<%def name="load_column(distance)">
<% previous = max([0, *(it for it in walk.distances if it < distance)]) %>
% for row in rows:
place${row} = ${after(X, f"place{row}", f"{distance - previous} * channels")};
<% source = f"({lib.walk.is_inside(walk, distance)} ? place{row} : outside)" %>\
const uint input${distance}_${row} = *(__global const ${stored} *)${source}${to_signed};
% endfor
</%def>\
${tile.find(walk, lanes)}
const int in_x = left;
__global const ${X} *outside = ${after(X, "padding", 0)};
% for row in rows:
const int in_y${row} = top + ${row} * dilation_y;
<% start = f"origin + ((uint)in_y{row} * width + in_x) * channels" %>\
__global const ${X} *place${row} = (uint)in_y${row} < (uint)height ? ${after(X, "x", start, signed=True)} : outside;
% endfor
weights = ${after("char", "weights", "4 * channel")};
% for tap in range(walk.taps):
    % for four in range(len(words)):
const uint${N} weight${tap}_${four} = ${lib.memory.load("uint", N, "(__global const uint *)weights", aligned=True)};
weights = ${after("char", "weights", "4 * channels")};
    % endfor
% endfor
const int${N} correction = ${tile.correction("int", N)};
int${N} ${", ".join(f"sum{p} = correction" for p in range(walk.pixels))};
${lib.formula.per_channel(formula, N, ("channel",), aligned=True)}
## A load cannot pass an earlier store, so with registers to spare all loads go first.
% for distance in walk.distances if target.has_spare_registers else ():
${load_column(distance)}
% endfor

% for distance in walk.distances:
${"" if target.has_spare_registers else load_column(distance)}
    % for four, by_lane in enumerate(words):
        % for lane, word in enumerate(by_lane):
{
    const char4 word = ${packed(distance, word)};
            % for p, tap in walk.users_of(distance):
    sum${p}.s${lane} = ${dot}(word, as_char4(weight${tap}_${four}.s${lane}), sum${p}.s${lane});
                % if "centring" in dtypes:
<% own = sum(1 << 8 * byte for byte, counted in enumerate(counts[four][lane]) if counted) %>\
    sum${p}.s${lane} = ${dot}(word, as_char4((centring & 255u) * ${own}u), sum${p}.s${lane});
                % endif
            % endfor
}
        % endfor
    % endfor
    % for p in (p for p, tap in walk.users_of(distance) if tap == walk.taps - 1):
${lib.formula.store(formula, N, ("at", *["channels"] * p), f"sum{p}", aligned=True)}
    % endfor
% endfor
