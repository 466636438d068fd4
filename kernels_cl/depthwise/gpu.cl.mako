## A tile of neighbouring outputs of one row, by N channels, for each work-item. An input that several of their
## windows share is loaded once. Neighbouring work-items take neighbouring channels, so accesses coalesce.
## The last tile of a row overlaps the one before it.
<%
    N, X, W = Lanes(lanes), ctype(dtypes["x"]), ctype(dtypes["weights"])
    T, S, A = ctype(product), ctype(sums), ctype(accumulator)
    after, pixels = lib.memory.after, range(walk.pixels)
    total = "sum" if T == S else "part"  # Products of a narrower type are summed in it for one turn only.

    def load(element, pointer):
        return lib.memory.convert(T, N, lib.memory.load(element, N, pointer, aligned=True))

    def uses(distance):
        return [(p, tap) for p in pixels for tap in range(walk.taps) if walk.distance(p, tap) == distance]
%>\
${lib.index.split("first + item", "blocks", "tile", "block")}
${lib.index.split("tile", "tiles", "line", "tile_x")}
${lib.index.split("line", "out_height", "image", "out_y")}
const int channel = block * ${lanes}, out_x = min(tile_x * ${walk.pixels}, out_width - ${walk.pixels});
const int top = out_y * stride_y - pad_y, left = out_x * stride_x - pad_x;
const int origin = image * height * width * channels + channel;
const int at = (line * out_width + out_x) * channels + channel;

${S}${N} ${", ".join(f"sum{p} = 0" for p in pixels)};
weights = ${after(W, "weights", "channel")};
${lib.walk.begin(walk)}
% for tap in range(walk.taps):
    const ${T}${N} weight${tap} = ${load(W, "weights")};
    weights = ${after(W, "weights", "channels")};
% endfor
% if total == "part":
    ${T}${N} ${", ".join(f"part{p} = 0" for p in pixels)};
% endif
% for distance in walk.distances:
    ${lib.walk.source(walk, distance)}
    const ${T}${N} input${distance} = ${load(X, f"source{distance}")};
    % for p, tap in uses(distance):
<% operands = f"input{distance}", f"weight{tap}", f"{total}{p}" %>\
    ${total}${p} = ${lib.dot.multiply_add(product, accumulator, N, *operands)};
    % endfor
% endfor
% if total == "part":
    % for p in pixels:
    sum${p} += ${lib.memory.convert(S, N, f"part{p}")};
    % endfor
% endif
${lib.walk.end(walk)}

% if "corrections" in dtypes:
const ${A}${N} correction = ${lib.memory.load(A, N, after(A, "corrections", "channel"), aligned=True)};
% endif
${lib.formula.per_channel(formula, N, ("channel",), aligned=True)}
% for p in pixels:
<% result = lib.memory.convert(A, N, f"sum{p}") + " + correction" * ("corrections" in dtypes) %>\
${lib.formula.store(formula, N, ("at", *["channels"] * p), result, aligned=True)}
% endfor
