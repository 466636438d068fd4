## The sums that one work-item keeps in registers: `sum<pixel>_<block>`, each for a block of four filters.
## `scheme` is a Scheme, from gpu_operands.py, and `shape` a Tile, from gpu_launches.py.
##
## Bytes travel as 32-bit words. Mesa would take a vector of bytes apart and put it together again.
<%!
    from itertools import product

    from clbackend.kernels.convolution.gpu_operands import PANEL

    # A whole number added to these bits is added to the float that they stand for. Converting it is slower.
    BIAS = "0x1.8p23f"

    def cells(shape):
        return [f"{pixel}_{block}" for pixel, block in product(range(shape.pixels), range(shape.blocks))]
%>

<%def name="declare(scheme, shape, start=0)">
${ctype(scheme.sums)}4 ${", ".join(f"sum{cell} = {start}" for cell in cells(shape))};
% if scheme.sums_x:
int ${", ".join(f"x_sum{pixel} = 0" for pixel in range(shape.pixels))};
% endif
</%def>

## These two enclose the steps of one turn of a loop, within which products are summed in their own type.
## With scales, the turn lies within one block of the depth, whose scales are `scale<block>`.
<%def name="begin_turn(scheme, shape)">
% for cell in cells(shape) if scheme.has_parts else ():
${ctype(scheme.part)}4 part${cell} = ${f"as_int({BIAS})" if scheme.is_dot else 0};
% endfor
</%def>

## Where x has scales too, each pixel's is at one of the `distances` from the pointer `own_scales`.
<%def name="end_turn(scheme, shape, own_scales=None, distances=())">
% for p, distance in enumerate(distances) if "row_scales" in dtypes else ():
const float row_scale${p} = ${own_scales}[${distance}];
% endfor
% for cell in cells(shape) if scheme.has_parts else ():
    % if scheme.scales_sums:
<%
    pixel, block = cell.split("_")
    part = f"(as_float4(part{cell}) - {BIAS})" if scheme.is_dot else f"convert_float4(part{cell})"
%>\
sum${cell} = mad(${part}${f" * row_scale{pixel}" if "row_scales" in dtypes else ""}, scale${block}, sum${cell});
    % else:
sum${cell} += convert_${ctype(scheme.sums)}4(part${cell});
    % endif
% endfor
</%def>

## The type that holds `count` elements of a NumPy dtype.
<%def name="holder(dtype, count)">
${f"uint{Lanes(count // 4)}" if dtype.itemsize == 1 else f"{ctype(dtype)}{max(count, 4)}"}
</%def>

<%def name="fetch(dtype, count, pointer)">
% if dtype.itemsize == 1:
${lib.memory.load("uint", Lanes(count // 4), f"(__global const uint *)({pointer})", aligned=True)}
% else:
${lib.memory.load(ctype(dtype), Lanes(max(count, 4)), pointer, count, aligned=True)}
% endif
</%def>

## The four elements numbered `index` of a holder of `count`.
<%def name="quad_of(dtype, count, vector, index)">
% if dtype.itemsize == 1:
${lib.lanes.bytes_of(dtype, lib.lanes.one(count // 4, vector, index))}
% else:
${lanes_of(vector, 4 * index, 4)}
% endif
</%def>

## The index in `weights` of a column's load numbered `load`, from the first of the step numbered `step` on.
<%def name="weight_index(scheme, column, step, load=0)">
((((uint)(${column}) / ${PANEL} * panel_steps + ${step}) * ${scheme.loads} + ${load}) * ${PANEL} + (uint)(${column}) % ${PANEL}) * ${scheme.load_size}
</%def>

## The elements of `weights` from one of a column's loads to the next.
<%def name="load_distance(scheme)">${PANEL * scheme.load_size}</%def>

## Where a column's scales are for the step numbered `step`.
<%def name="scales_at(scheme, column, step)">
<%
    block = f"(uint)({step}) / {scheme.block_size // scheme.step}"
    index = f"((uint)({column}) / {PANEL} * ((uint)depth / {scheme.block_size}) + {block}) * {PANEL} + (uint)({column}) % {PANEL}"
%>
${lib.memory.after("float", "scales", f"({index}) * 4")}
</%def>

## The same for the scale of a pixel of x.
<%def name="row_scales_at(scheme, pixel, step)">
${lib.memory.after("float", "row_scales", f"(uint)({step}) / {scheme.block_size // scheme.step} * scaled_rows + {pixel}")}
</%def>

## Moves both on to the next block. Scales lie as far apart as loads of 16 bytes.
<%def name="skip_scales(scheme)">
scales = ${lib.memory.stepped("float", "scales", "next_load" if scheme.load_size == 16 else None, 4 * PANEL)};
% if "row_scales" in dtypes:
row_scales = ${lib.memory.stepped("float", "row_scales", "next_row_scales", "scaled_rows")};
% endif
</%def>

## The bytes that the `low` or the high nibbles of some words stand for. With scales they are 16 times that.
<%def name="widened(scheme, words, low)">
% if scheme.block_size:
((${words}${" << 4" if low else ""}) & 0xf0f0f0f0u)
% else:
(((((${words}${"" if low else " >> 4"}) & 0x0f0f0f0fu) ^ 0x08080808u) + 0x78787878u) ^ 0x80808080u)
% endif
</%def>

## Declares `factor<vector>` for each vector of a step's weights, from its `loads` as they are stored.
<%def name="unpack(scheme, loads)">
<% tile = lib["convolution/gpu_tile"] %>
% for index, load in enumerate(loads):
<% low, high = (tile.widened(scheme, load, it) for it in (True, False)) %>\
    % if not scheme.has_nibbles:
const ${tile.holder(scheme.weights, scheme.vector_size)} factor${index} = ${load};
    % elif scheme.vectors == 1:
const uint4 factor0 = (uint4)(${low}, ${high});
    % else:
const uint4 factor${2 * index} = ${low}, factor${2 * index + 1} = ${high};
    % endif
% endfor
</%def>

## The four filters' weights for element `k` of an unpacked step, as they are multiplied one by one.
<%def name="weights_at(scheme, k, scale)">
<%
    T = ctype(scheme.product)
    stored = lib["convolution/gpu_tile"].quad_of(scheme.weights, scheme.vector_size, f"factor{k // scheme.span}", k % scheme.span)
    factor = f" * {scale}" if scheme.block_size and not scheme.scales_sums else ""
    if scheme.shrinkage < 1 and scheme.weights.itemsize == 1:  # Only bytes become halves two at a time.
        stored, factor = f"as_char4(factor{k // 4}.s{k % 4})", f" * (half){scheme.shrinkage}f"
%>
convert_${T}4(${stored})${f" - ({T})stored_zero" if scheme.is_off_centre else ""}${factor}
</%def>

## Adds one step to a block's sums, from a variable for each pixel from `first` on, and the step's `loads` of weights.
<%def name="accumulate(scheme, operands, loads, block=0, first=0)">
<% tile = lib["convolution/gpu_tile"] %>
{
    ${tile.unpack(scheme, loads)}
    ${(tile.add_dot_products if scheme.is_dot else tile.add_products)(scheme, operands, block, first)}
}
</%def>

<%def name="add_dot_products(scheme, operands, block, first)">
<%
    dot, to_signed = fn.dot.dot4(), " ^ 0x80808080u" * (scheme.x.kind == "u")
    total = "part" if scheme.has_parts else "sum"
%>
% for word in range(scheme.vectors):
    % for p, operand in enumerate(operands, first):
const char4 bytes${p}_${word} = as_char4(${lib.lanes.one(scheme.vectors, operand, word)}${to_signed});
        % for lane in (f"s{it}" for it in range(4)):
${total}${p}_${block}.${lane} = ${dot}(bytes${p}_${word}, as_char4(factor${word}.${lane}), ${total}${p}_${block}.${lane});
        % endfor
        % if scheme.sums_x and block == 0:
## Intel's compiler would make no dot product of constant ones.
x_sum${p} = ${dot}(bytes${p}_${word}, as_char4(weights_zeros), x_sum${p});
        % endif
    % endfor
% endfor
</%def>

<%def name="add_products(scheme, operands, block, first)">
<%
    tile, T = lib["convolution/gpu_tile"], ctype(scheme.product)
    total = "part" if scheme.has_parts else "sum"
%>
% for k in range(scheme.used):
<% four, lane = divmod(k, 4) %>\
const ${T}4 weights${k} = ${tile.weights_at(scheme, k, f"scale{block}")};
    % for p, operand in enumerate(operands, first):
        % if lane == 0:
const ${T}4 x${p}_${four} = convert_${T}4(${tile.quad_of(scheme.x, scheme.step, operand, four)});
        % endif
<% terms = f"({T}4)(x{p}_{four}.s{lane})", f"weights{k}", f"{total}{p}_{block}" %>\
${total}${p}_${block} = ${lib.dot.multiply_add(scheme.product, scheme.accumulator, 4, *terms)};
    % endfor
% endfor
</%def>

## Takes the weights' zero point out of the sums.
<%def name="settle(scheme, shape)">
% for cell in cells(shape) if scheme.sums_x else ():
sum${cell} -= x_sum${cell.partition("_")[0]};
% endfor
</%def>

## Stores the block of filters numbered `block`, `grain` filters at a time, since that many are always aligned.
## `outputs` has for each pixel its sums, a condition that it exists, and the index in y of its `channel`.
## That index must be valid even where the pixel does not exist.
<%def name="finish(scheme, grain, formula, outputs, is_corrected=False)">
<%
    is_paired = grain == "pairs"
    taken, A = 4 if is_paired else grain, ctype(scheme.accumulator)
    N, S, outcome = Lanes(2 if is_paired else grain), Lanes(taken), formula[-1]
    corrects = "corrections" in dtypes and not is_corrected
    # A load cannot pass an earlier store, so with registers to spare all pixels' loads go first.
    batches = [outputs] if target.has_spare_registers else [[it] for it in outputs]
%>
% for start in range(0, 4, taken):
if (${"true" if is_corrected else f"4 * block + {start} < group_filters"}) {
    const uint filter = group * group_filters + 4 * block + ${start}, channel = filter / ${taken // N};
    % if corrects:
<% correction = lib.memory.after(A, "corrections", "phase * filters + filter") %>\
    const ${A}${S} correction = ${lib.memory.load(A, S, correction, aligned=True)};
    % endif
    ${lib.formula.per_channel(formula, N, ("channel",), aligned=True)}
    % for batch in batches:
    {
        % for p, (sums, _, place) in enumerate(batch):
        ${register(outcome.dtype)}${N} outcome${p};
        {
            const ${A}${S} total = ${lib.memory.convert(A, S, lanes_of(sums, start, taken))}${" + correction" if corrects else ""};
            ${lib.formula.evaluate(formula, N, place, ["total.lo", "total.hi"] if is_paired else "total", aligned=True)}
            outcome${p} = ${outcome.name};
        }
        % endfor
        % for p, (_, exists, place) in enumerate(batch):
        if (${exists}) ${lib.memory.write(dtypes["y"], N, lib.formula.element("y", place, ""), f"outcome{p}", aligned=True)}
        % endfor
    }
    % endfor
}
% endfor
</%def>
