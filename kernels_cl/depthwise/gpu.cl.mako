## The tile of gpu_tile.cl.mako, a row of its inputs at a time. An input that several windows share is loaded once.
<%
    N, X, W = Lanes(lanes), ctype(dtypes["x"]), ctype(dtypes["weights"])
    T, S, A = ctype(product), ctype(sums), ctype(accumulator)
    after, pixels = lib.memory.after, range(walk.pixels)
    total = "sum" if T == S else "part"  # Products of a narrower type are summed in it for one turn only.
    # Float padding adds nothing. Without a choice between pointers, Intel's compiler keeps addresses of 32 bits.
    skips_padding = dtypes["x"].kind == "f" and not target.steps_addresses

    def load(element, pointer):
        return lib.memory.convert(T, N, lib.memory.load(element, N, pointer, aligned=True))

    def in_buffer(element, name, index, pixels):
        """So many pixels after an element. Counted like this, each of a row's takes Intel one addition."""
        if target.calls_bodies:  # Then the buffer is out of sight.
            return f"({name} + (uint)({index} + {pixels} * channels))"
        size = dtypes[name].itemsize
        offset = f"({name}_offset + {index} * {size}u) + {pixels * size}u * channels"
        return f"(__global const {element} *)((__global const uchar *){name}_buffer + ({offset}))"

    def multiply(distance, pointer):
        """Statements that load one input, and add its products to the sums that use it."""
        lines = [f"const {T}{N} input{distance} = {load(X, pointer)};"]
        for p, tap in walk.users_of(distance):
            operands = f"input{distance}", f"weight{tap}", f"{total}{p}"
            lines.append(f"{total}{p} = {lib.dot.multiply_add(product, accumulator, N, *operands)};")
        return "\n    ".join(lines)
%>\
${lib["depthwise/gpu_tile"].find(walk, lanes)}

${S}${N} ${", ".join(f"sum{p} = 0" for p in pixels)};
% if skips_padding:
uint weight_index = channel;
% else:
weights = ${after(W, "weights", "channel")};
% endif
${lib.walk.begin(walk)}
% for tap in range(walk.taps):
    % if skips_padding:
    const ${T}${N} weight${tap} = ${load(W, in_buffer(W, "weights", "weight_index", tap))};
    % else:
    const ${T}${N} weight${tap} = ${load(W, "weights")};
    weights = ${after(W, "weights", "channels")};
    % endif
% endfor
% if skips_padding:
    weight_index += ${walk.taps} * channels;
% endif
% if total == "part":
    ${T}${N} ${", ".join(f"part{p} = 0" for p in pixels)};
% endif
% if skips_padding:
    if (has_row) {
    % for distance in walk.distances:
        if (${lib.walk.is_inside(walk, distance)}) {
            ${multiply(distance, in_buffer(X, "x", "start", distance))}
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
const ${A}${N} correction = ${lib["depthwise/gpu_tile"].correction(A, N)};
% endif
${lib.formula.per_channel(formula, N, ("channel",), aligned=True)}
% for p in pixels:
<% result = lib.memory.convert(A, N, f"sum{p}") + " + correction" * ("corrections" in dtypes) %>\
${lib.formula.store(formula, N, ("at", *["channels"] * p), result, aligned=True)}
% endfor
