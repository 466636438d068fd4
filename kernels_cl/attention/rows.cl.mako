## What the attention kernels share. `Attention.arguments` gives what these read.

## Declares the int `variable`: where row or matrix `number` starts in the kernel's argument `name`.
<%def name="locate(variable, name, number)">
<% axes = [it for it in range(1, 16) if f"{name}_length{it}" in dtypes] %>
int ${variable} = 0;
{
    const int rest${len(axes)} = ${number};
% for axis in reversed(axes):
    ${lib.index.split(f"rest{axis}", f"{name}_length{axis}", f"rest{axis - 1}", f"index{axis}")}
    ${variable} += index${axis} * ${name}_stride${axis};
% endfor
    ${variable} += rest0 * ${name}_stride0;
}
</%def>

## Sets `variable` to the element of `ends` or `sinks` for row `number`.
<%def name="read_for_row(variable, name, number)">
{
    ${lib["attention/rows"].locate("own_place", name, number)}
    ${variable} = ${name}[own_place];
}
</%def>

## Declares `first_seen` and `end_seen`: the keys that any of these rows of one matrix sees.
<%def name="find_seen(first_row, last_row)">
int first_seen = 0, end_seen = length;
% if "ends" in dtypes:
${lib["attention/rows"].read_for_row("end_seen", "ends", last_row)}
// An end that makes no sense hides nothing. So the kernel report, for which tensors are zeros, counts every key.
end_seen = (uint)(end_seen - 1) < (uint)length ? end_seen : length;
% endif
% if "window" in dtypes:
${lib["attention/rows"].read_for_row("first_seen", "ends", first_row)}
first_seen = first_seen > window ? first_seen - window : 0;
% endif
</%def>

## Whether a row whose keys have that `end` sees `key`.
<%def name="sees(key, end)">(${key} < ${end}${f" && {key} >= {end} - window" if "window" in dtypes else ""})</%def>

## Declares end<suffix>, peak<suffix> and total<suffix> for row `number`. Where `counts_sink`, it starts the total.
<%def name="start_row(suffix, number, counts_sink)">
int end${suffix} = length;
float peak${suffix} = -FLT_MAX, total${suffix} = 0.0f;
% if "ends" in dtypes:
${lib["attention/rows"].read_for_row(f"end{suffix}", "ends", number)}
% endif
% if "sinks" in dtypes:
${lib["attention/rows"].read_for_row(f"peak{suffix}", "sinks", number)}
total${suffix} = ${counts_sink} && peak${suffix} > -FLT_MAX ? 1.0f / length : 0.0f;
peak${suffix} = peak${suffix} > -FLT_MAX ? peak${suffix} : -FLT_MAX;
% endif
</%def>

## Moves `keys` and `values` on to those of `matrix`.
<%def name="find_matrix()">
% for name in ("keys", "values"):
${lib["attention/rows"].locate(f"{name}_start", name, "matrix")}
${name} = ${lib.memory.after(ctype(dtypes[name]), name, f"{name}_start")};
% endfor
</%def>

## Declares <name>_start<suffix> for each mask, or other tensor that the scores read, in row `number`.
<%def name="locate_masks(formula, suffix, number)">
% for line in (it for it in formula if it.kind.startswith("by_")):
${lib["attention/rows"].locate(f"{line.name}_start{suffix}", f"{line.name}_in", number)}
% endfor
</%def>

## Declares the formula's lines, for `products` of that row with the keys whose numbers are listed.
<%def name="evaluate(formula, suffix, keys, products)">
<% N = Lanes(len(keys)) %>
${lib.formula.per_channel(formula, N, None)}
% for line in (it for it in formula if it.kind.startswith("by_")):
<%
    places = (f"{line.name}_start{suffix} + {key} * {line.name}_in_step" for key in keys)
    elements = (lib.memory.first(line.dtype, lib.formula.element(f"{line.name}_in", (it,))) for it in places)
%>\
const ${register(line.dtype)}${N} ${line.name} = (${register(line.dtype)}${N})(${", ".join(elements)});
% endfor
${lib.formula.evaluate(formula, N, None, products)}
</%def>

## A row's results, from their sums and the total of its shares.
<%def name="normalized(N, mixed, total, zeroes_undefined)">
<% result = f"{mixed} * (1.0f / {total})" %>
${f"({total} > 0.0f ? {result} : (float{N})(0.0f))" if zeroes_undefined else result}
</%def>

## Stores the four results numbered `vector` in the row that begins at `start`, as far as they exist.
<%def name="store(start, vector, results, width, is_aligned)">
<% Y, four = ctype(dtypes["y"]), Lanes(4) %>
% if is_aligned:
${lib.memory.store(Y, four, lib.memory.after(Y, "y", f"{start} + 4 * ({vector})", ""), lib.memory.convert(Y, four, results), aligned=True)}
% else:
{
    const float4 results = ${results};
    % for lane in range(4):
    if (4 * (${vector}) + ${lane} < ${width}) y[${start} + 4 * (${vector}) + ${lane}] = results.s${lane};
    % endfor
}
% endif
</%def>

## The greatest of `count` vectors from `pointer` on, and of `start`. A NaN is passed over.
<%def name="peak_of(name, count)">
INLINE float ${name}(__local const float4 *pointer, const float start)
{
    float4 peaks = pointer[0];
% for it in range(1, count):
    peaks = fmax(peaks, pointer[${it}]);
% endfor
    return fmax(fmax(fmax(peaks.x, peaks.y), fmax(peaks.z, peaks.w)), start);
}
</%def>

## A GPU's share for a score so far below the peak.
## `exp2` takes Mesa 27 instructions; the self-test holds the native one to its error.
<%def name="decay(distance)">${"native_" * target.has_native_exp2}exp2((${distance}) * (beta * M_LOG2E_F))</%def>

<%def name="sum_of(vector)">((${vector}.x + ${vector}.y) + (${vector}.z + ${vector}.w))</%def>
