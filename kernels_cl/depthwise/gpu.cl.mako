## A tile of neighbouring outputs of one row, by N channels, for each work-item. An input that several of their
## windows share is loaded once. Neighbouring work-items take neighbouring channels, so accesses coalesce.
## The last tile of a row overlaps the one before it.
<%
    N, X, W = Lanes(lanes), ctype(dtypes["x"]), ctype(dtypes["weights"])
    T, S, A = ctype(product), ctype(sums), ctype(accumulator)
    after, pixels = lib.memory.after, range(walk.pixels)
    total = "sum" if T == S else "part"  # Products of a narrower type are summed in it for one turn only.
    # Float padding adds nothing. Without a choice between pointers, Intel's compiler keeps addresses of 32 bits.
    skips_padding = dtypes["x"].kind == "f" and not target.steps_addresses

    def load(element, pointer):
        return lib.memory.convert(T, N, lib.memory.load(element, N, pointer, aligned=True))

    def multiply(distance, pointer):
        """Statements that load one input, and add its products to the sums that use it."""
        lines = [f"const {T}{N} input{distance} = {load(X, pointer)};"]
        for p, tap in ((p, tap) for p in pixels for tap in range(walk.taps) if walk.distance(p, tap) == distance):
            operands = f"input{distance}", f"weight{tap}", f"{total}{p}"
            lines.append(f"{total}{p} = {lib.dot.multiply_add(product, accumulator, N, *operands)};")
        return "\n    ".join(lines)
%>\
${lib.index.split("first + item", "blocks", "tile", "block")}
${lib.index.split("tile", "tiles", "line", "tile_x")}
${lib.index.split("line", "out_height", "image", "out_y")}
const int channel = block * ${lanes}, out_x = min(tile_x * ${walk.pixels}, out_width - ${walk.pixels});
const int top = out_y * stride_y - pad_y, left = out_x * stride_x - pad_x;
const int origin = image * height * width * channels + channel;
const int at = (line * out_width + out_x) * channels + channel;

${S}${N} ${", ".join(f"sum{p} = 0" for p in pixels)};
% if skips_padding:
uint weight_index = channel;
% else:
weights = ${after(W, "weights", "channel")};
% endif
${lib.walk.begin(walk)}
% for tap in range(walk.taps):
    % if skips_padding:
    const ${T}${N} weight${tap} = ${load(W, "weights + weight_index")};
    weight_index += channels;
    % else:
    const ${T}${N} weight${tap} = ${load(W, "weights")};
    weights = ${after(W, "weights", "channels")};
    % endif
% endfor
% if total == "part":
    ${T}${N} ${", ".join(f"part{p} = 0" for p in pixels)};
% endif
% if skips_padding:
    if (has_row) {
    % for distance in walk.distances:
        if (${lib.walk.is_inside(walk, distance)}) {
            ${multiply(distance, f"x + (start + {distance} * channels)")}
        }
    % endfor
    }
% else:
    % for distance in walk.distances:
    ${lib.walk.source(walk, distance)}
    ${multiply(distance, f"source{distance}")}
    % endfor
% endif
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
