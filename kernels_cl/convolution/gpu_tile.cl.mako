## The sums that one work-item keeps in registers: `sum<pixel>`, each for a block of four filters.
## `scheme` is a Scheme, from gpu_operands.py.
##
## Bytes travel as 32-bit words. Mesa would take a vector of bytes apart and put it together again.

<%def name="declare(scheme, pixels)">
% for p in range(pixels):
${ctype(scheme.sums)}4 sum${p} = 0;
    % if scheme.sums_x:
int x_sum${p} = 0;
    % endif
% endfor
</%def>

## These two enclose the steps of one turn of a loop, within which products are summed in their own type.
<%def name="begin_turn(scheme, pixels)">
% for p in range(pixels if scheme.has_parts else 0):
${ctype(scheme.product)}4 part${p} = 0;
% endfor
</%def>

<%def name="end_turn(scheme, pixels)">
% for p in range(pixels if scheme.has_parts else 0):
sum${p} += convert_${ctype(scheme.sums)}4(part${p});
% endfor
</%def>

## The type that holds `count` elements of the kernel's argument `name`.
<%def name="holder(name, count)">
${f"uint{Lanes(count // 4)}" if dtypes[name].itemsize == 1 else f"{ctype(dtypes[name])}{max(count, 4)}"}
</%def>

<%def name="fetch(name, count, pointer)">
% if dtypes[name].itemsize == 1:
${lib.memory.load("uint", Lanes(count // 4), f"(__global const uint *)({pointer})", aligned=True)}
% else:
${lib.memory.load(ctype(dtypes[name]), Lanes(max(count, 4)), pointer, count, aligned=True)}
% endif
</%def>

<%def name="fetch_weights(scheme, pointer)">
<% stored = lib["convolution/gpu_tile"].fetch("weights", scheme.stored_size, pointer) %>\
${f"{fn['convolution/gpu_tile'].widen_nibbles()}({stored})" if scheme.has_nibbles else stored}
</%def>

## Undoes `in_nibbles`, in kernels/filtering.py.
<%def name="widen_nibbles(name)">
INLINE uint4 ${name}(const uint2 nibbles)
{
    return (((uint4)(nibbles, nibbles >> 4) & 0x0f0f0f0fu) + 0x78787878u) ^ 0x80808080u;
}
</%def>

## The four elements numbered `index` of a holder of `count`.
<%def name="quad_of(name, count, vector, index)">
% if dtypes[name].itemsize == 1:
${lib.lanes.bytes_of(dtypes[name], lib.lanes.one(count // 4, vector, index))}
% else:
${lanes_of(vector, 4 * index, 4)}
% endif
</%def>

## Declares the work-item's `tile` of pixels, and its `column` of the weights: a `block` of filters in a `group`.
<%def name="find_block(is_grouped)">
${lib.index.split("first + item", "columns", "tile", "column")}
% if is_grouped:
${lib.index.split("column", "blocks", "group", "block")}
% else:
const int group = 0, block = column;
% endif
</%def>

## Points `weights` at the column's first vector of the step numbered `step`.
<%def name="find_weights(scheme, step)">
<% index = f"({step} * {scheme.vectors} * columns + column) * {scheme.stored_size}" %>
weights = ${lib.memory.after(ctype(scheme.weights), "weights", index)};
</%def>

## Declares the variable `name` with a step of x.
<%def name="load_operand(scheme, name, pointer)">
<% tile = lib["convolution/gpu_tile"] %>
const ${tile.holder("x", scheme.step)} ${name} = ${tile.fetch("x", scheme.step, pointer)};
</%def>

## Adds one step to the sums, from a variable for each pixel and from `weights`, which moves on.
<%def name="multiply_step(scheme, operands)">
<% tile, size = lib["convolution/gpu_tile"], scheme.vector_size %>
{
% for vector in range(scheme.vectors):
    const ${tile.holder("weights", size)} factor${vector} = ${tile.fetch_weights(scheme, "weights")};
    weights = ${lib.memory.after(ctype(scheme.weights), "weights", f"columns * {scheme.stored_size}")};
% endfor
    ${tile.accumulate(scheme, operands)}
}
</%def>

## The same, with the step's weights in the variables `factor<vector>`.
<%def name="accumulate(scheme, operands)">
<% tile = lib["convolution/gpu_tile"] %>
${(tile.add_dot_products if scheme.is_dot else tile.add_products)(scheme, operands)}
</%def>

<%def name="add_dot_products(scheme, operands)">
<% dot, to_signed = fn.dot.dot4(), " ^ 0x80808080u" * (dtypes["x"].kind == "u") %>
% for word in range(scheme.vectors):
    % for p, operand in enumerate(operands):
const char4 bytes${p}_${word} = as_char4(${lib.lanes.one(scheme.vectors, operand, word)}${to_signed});
        % for lane in range(4):
sum${p}.s${lane} = ${dot}(bytes${p}_${word}, as_char4(factor${word}.s${lane}), sum${p}.s${lane});
        % endfor
        % if scheme.sums_x:
x_sum${p} = ${dot}(bytes${p}_${word}, (char4)((char)1), x_sum${p});
        % endif
    % endfor
% endfor
</%def>

<%def name="add_products(scheme, operands)">
<%
    quad_of, T, pixels = lib["convolution/gpu_tile"].quad_of, ctype(scheme.product), range(len(operands))
    total = "part" if scheme.has_parts else "sum"
%>
% for k in range(scheme.used):
<% quad, lane = divmod(k, 4) %>\
<% weights = quad_of("weights", scheme.vector_size, f"factor{k // scheme.span}", k % scheme.span) %>\
const ${T}4 weights${k} = convert_${T}4(${weights})${f" - ({T})stored_zero" * scheme.is_off_centre};
    % for p in pixels:
        % if lane == 0:
const ${T}4 x${p}_${quad} = convert_${T}4(${quad_of("x", scheme.step, operands[p], quad)});
        % endif
<% terms = f"({T}4)(x{p}_{quad}.s{lane})", f"weights{k}", f"{total}{p}" %>\
${total}${p} = ${lib.dot.multiply_add(scheme.product, scheme.accumulator, 4, *terms)};
    % endfor
% endfor
</%def>

## Stores the block, `grain` filters at a time, since that many are always aligned.
## `outputs` has for each pixel a condition that it exists, and the index in y of its filter `channel`.
<%def name="finish(scheme, grain, formula, outputs)">
<% N, A = Lanes(grain), ctype(scheme.accumulator) %>
% for start in range(0, 4, grain):
if (4 * block + ${start} < group_filters) {
    const uint channel = group * group_filters + 4 * block + ${start};
    % if "corrections" in dtypes:
<% correction = lib.memory.after(A, "corrections", "phase * filters + channel") %>\
    const ${A}${N} correction = ${lib.memory.load(A, N, correction, aligned=True)};
    % endif
    ${lib.formula.per_channel(formula, N, ("channel",), aligned=True)}
    % for p, (exists, place) in enumerate(outputs):
    if (${exists}) {
        ${A}${N} total = ${lib.memory.convert(A, N, lanes_of(f"sum{p}", start, grain))};
        % if "corrections" in dtypes:
        total += correction;
        % endif
        % if scheme.sums_x:
        total -= weights_zero * x_sum${p};
        % endif
        ${lib.formula.store(formula, N, place, "total", aligned=True)}
    }
    % endfor
}
% endfor
</%def>

## `finish` for pixels from `out_pixel` on, which lie `distance` elements apart in y.
<%def name="finish_row(scheme, grain, formula, pixels, distance)">
<% outputs = [("true", ("out_pixel * pitch + channel", *[distance] * p)) for p in range(pixels)] %>
${lib["convolution/gpu_tile"].finish(scheme, grain, formula, outputs)}
</%def>
