## What the frame kernels share: where a pixel's neighbours lie, their colours, and storing N pixels.
<%!
    CHANNELS = "red", "green", "blue"
    FRACTION_BITS = 20
%>

## Declares the source's two rows or columns for the picture's `index`, and the `fraction` of the way between them.
<%def name="locate(axis, index, lower, upper, fraction)">
% if "boxes" in dtypes:
<% corner, length, clamped = int(axis == "row"), f"source_{axis}s", fn["frame/pixels"].clamped() %>\
const float ${axis}_from = boxes[4 * image + ${corner}], ${axis}_to = boxes[4 * image + ${corner + 2}];
## Only pixels that the box touches count, as if it had been cut out first.
const float ${axis}_end = ${clamped}(${axis}_to, 0, ${length});
const int ${axis}_least = (int)${clamped}(${axis}_from, 0, ${length} - 1);
const int ${axis}_last = (int)${axis}_end - ((int)${axis}_end == ${axis}_end);
const int ${axis}_most = ${axis}_last > ${axis}_least ? ${axis}_last : ${axis}_least;
const float ${axis}_offset = (${index} + 0.5f) * ((${axis}_to - ${axis}_from) * ${axis}_share) - 0.5f;
const float ${axis}_at = ${clamped}(${axis}_from + ${axis}_offset, ${axis}_least, ${axis}_most);
const int ${lower} = (int)${axis}_at, ${upper} = ${lower} + (${lower} < ${axis}_most);
const float ${fraction} = ${axis}_at - ${lower};
% else:
const int4 ${axis}_entry = ((__global const int4 *)${axis}_table)[${index}];
const int ${lower} = ${axis}_entry.s0, ${upper} = ${axis}_entry.s1;
const float ${fraction} = as_float(${axis}_entry.s3);
% endif
</%def>

## A NaN gives `low`.
<%def name="clamped(name)">
INLINE float ${name}(const float x, const int low, const int high)
{
    return x > low ? (x < high ? x : high) : low;
}
</%def>

## Offsets in bytes: of a row in the frame, of a column's unit in its row, and of a sample in that unit.
<%def name="row_offset(planes, index, row)">(start${index} + (${row} >> ${planes[index].height - 1}) * pitch${index})</%def>
<%def name="unit_offset(plane, column)">((${column} >> ${plane.width - 1}) * ${len(plane.samples)})</%def>
<%def name="sample_offset(plane, sample, column)">
(${plane.samples.index(sample)}${f" + 2 * ({column} & 1)" if plane.samples.count(sample) > 1 else ""})
</%def>

## Declares `<corner>_red` and so on, from `<corner>_y`, `_u` and `_v`, or else from `<corner>_r`, `_g` and `_b`.
<%def name="convert(planes, colors, N, corner)">
% if "y" in planes[0].samples:
<%
    y, red_v, green_u, green_v, blue_u = (round(it * 2**FRACTION_BITS) for it in colors[1:])
    chroma = [{"v": red_v}, {"u": green_u, "v": green_v}, {"u": blue_u}]
%>\
const int${N} ${corner}_luma = (${corner}_y > ${colors.black} ? ${corner}_y : (int${N})(${colors.black})) * ${y};
    % for channel, weights in zip(CHANNELS, chroma):
<%
    offset = 2 ** (FRACTION_BITS - 1) - colors.black * y - 128 * sum(weights.values())
    terms = " + ".join(f"{corner}_{sample} * {weight}" for sample, weight in weights.items())
    name = f"{corner}_{channel}"
%>\
const int${N} ${name}_sum = ${corner}_luma + ${terms} + ${offset};
const int${N} ${name} = (${lib["primitives/basic"].clamp(N, f"{name}_sum", f"(int{N})(0)", f"(int{N})({255 << FRACTION_BITS})")}) >> ${FRACTION_BITS};
    % endfor
% else:
const int${N} ${", ".join(f"{corner}_{it} = {corner}_{it[0]}" for it in CHANNELS)};
% endif
</%def>

## Sets `red`, `green` and `blue`, each followed by `lane`, from the corners' colours, `down` and `across`.
<%def name="blend(method, N, lane='')">
<% resize, W = lib["resize/blend"], "int" if method == "nearest" else "float" %>\
% for channel in CHANNELS:
{
    ${resize.each_corner(method, lambda v, h: f"const {W}{N} {v}_{h} = {lib.memory.convert(W, N, f'{v}_{h}_{channel}')}")}
    ${resize.vertically(method, 0, W, "int", N)}
    ${resize.horizontally(method, 0, W, "int", N)}
    ${channel}${lane} = blend;
}
% endfor
</%def>

## Declares `final_red` and so on: the epilogue of `red`, `green` and `blue`.
<%def name="finish(formula, N)">
<% per_channel = [(it.name, ctype(it.dtype)) for it in formula if it.kind == "column"] %>\
% for name, T in per_channel:
__global const ${T} *const ${name}_channels = ${name}_in;
% endfor
% for index, channel in enumerate(CHANNELS):
${register(dtypes["y"])}${N} final_${channel};
{
    % for name, T in per_channel:
    __global const ${T} *const ${name}_in = ${name}_channels + ${index};
    % endfor
    ${lib.formula.per_channel(formula, N, None)}
    ${lib.formula.evaluate(formula, N, None, channel)}
    final_${channel} = ${formula[-1].name};
}
% endfor
</%def>

## Stores those from `column` of `row` on. Unless on a CPU, that must be a multiple of N, and so must the width.
<%def name="store(is_planar, N, row, column)">
<% element, finals = dtypes["y"], [f"final_{it}" for it in CHANNELS] %>\
{
% if is_planar:
    % for index, final in enumerate(finals):
    ${lib.memory.write(element, N, f"y + ((3 * image + {index}) * height + {row}) * width + {column}", final, aligned=True)}
    % endfor
% else:
    const int at = 3 * ((image * height + ${row}) * width + ${column});
    % if target.is_cpu and N >= 4 and bits_of(element) == 8:
    ## Shifts interleave bytes in fewer instructions than shuffles do.
    const int${N} pixels = (final_red & 255) | (final_green & 255) << 8 | final_blue << 16;
        % for first in range(0, N, 4):
<% packed = lib.shuffle.pick("uchar", Lanes(16), [f"as_uchar16({lanes_of('pixels', first, 4)})"], [min(it + it // 3, 15) for it in range(16)]) %>\
    ${lib.memory.store("uchar", Lanes(16), f"(__global uchar *)y + at + {3 * first}", packed, 12)}
        % endfor
    % else:
        % for part in range(3):
<%
    picks = [it % 3 * N + it // 3 for it in range(part * N, (part + 1) * N)]
    mixed = finals[part] if N == 1 else lib.shuffle.pick(register(element), N, finals, picks)
%>\
    ${lib.memory.write(element, N, f"y + at + {part * N}", mixed, aligned=True)}
        % endfor
    % endif
% endif
}
</%def>
