## The sums that one work-item keeps in registers. `scheme` is a Scheme, from gpu_operands.py.

<%def name="declare(scheme, pixels)">
${ctype(scheme.accumulator)}${scheme.lanes} sums[${pixels}];
int x_sums[${pixels}];
#pragma unroll
for (int p = 0; p < ${pixels}; p++) {
    sums[p] = 0;
    x_sums[p] = 0;
}
</%def>

## A C function that reads `count` elements of x as a step's operand, or padding if `source` is negative.
<%def name="fetch(name, scheme, dtype, count, is_padded)">
<%
    S, T = Lanes(scheme.step), ctype(scheme.operand)
    raw = lib.memory.load(ctype(dtype), S, "x + source + k", count, aligned=not scheme.depth_tail and S * dtype.itemsize <= 16)
%>
INLINE ${T}${S} ${name}(__global const ${ctype(dtype)} *x, const int source, const int k, const int x_zero)
{
    ${T}${S} operand = (${T}${S})((${T})${"x_zero" if scheme.is_dot else 0});
% if is_padded:
    if (source >= 0)
% endif
% if scheme.is_dot:
        operand = as_char${S}(${raw}${" ^ (uchar)0x80" if dtype.kind == "u" else ""});
% else:
        operand = convert_${T}${S}(${raw})${"" if dtype.kind == "f" else " - x_zero"};
% endif
% for lane in range(count, S):
    operand.s${lane} = 0;
% endfor
    return operand;
}
</%def>

## The operand of the step numbered `step`.
<%def name="operand(scheme, geometry, source, step)">
<%
    def fetch(count):
        function = fn["convolution/gpu_tile"].fetch(scheme, dtypes["x"], count, geometry != "pointwise")
        return f"{function}(x, {source}, {step} * {scheme.step}, x_zero)"
%>
% if scheme.depth_tail:
(${step} == steps - 1 ? ${fetch(scheme.depth_tail)} : ${fetch(scheme.step)})
% else:
${fetch(scheme.step)}
% endif
</%def>

## One of the vectors of weights that the block numbered `column` has for this `tap` and a step.
<%def name="weight(scheme, step, vector, column)">
<% N = Lanes(scheme.vector_lanes) %>
${lib.memory.load(
    ctype(scheme.weights), N,
    f"weights + (((tap * steps + {step}) * {scheme.vectors} + {vector}) * groups * blocks + {column}) * {N}",
    aligned=N * scheme.weights.itemsize <= 16)}
</%def>

## Adds one step to the sums, from the arrays `operands` and `factors`.
<%def name="accumulate(scheme, pixels)">
<% N, T = scheme.lanes, ctype(scheme.operand) %>
#pragma unroll
for (int p = 0; p < ${pixels}; p++) {
% if scheme.is_dot:
<% dot = fn.dot.dot_bytes(scheme.step) %>\
    % for lane in range(N):
    sums[p].s${lane} = ${dot}(operands[p], factors[${lane}], sums[p].s${lane});
    % endfor
    % if scheme.sums_x:
    x_sums[p] = ${dot}(operands[p], (char${scheme.step})((char)1), x_sums[p]);
    % endif
% else:
    ## Products narrower than the accumulator are summed in their own type for one step only.
<% is_narrow = scheme.operand != scheme.accumulator %>\
    ${T}${N} sum = ${0 if is_narrow else "sums[p]"};
    % for k in range(scheme.step):
        % if scheme.operand.kind == "f":
    sum = mad((${T}${N})(operands[p].s${k}), factors[${k}], sum);
        % else:
    sum += operands[p].s${k} * convert_int${N}(factors[${k}]);
        % endif
    % endfor
    sums[p] ${f"+= convert_{ctype(scheme.accumulator)}{N}(sum)" if is_narrow else "= sum"};
% endif
}
</%def>

## Folds in the zero points, and stores the block numbered `block` of each output in the array `outputs`.
## Where several work-items share one sum, `is_first` holds for one of them.
<%def name="finish(scheme, pixels, geometry, formula, is_first='true')">
<% N = Lanes(scheme.lanes) %>
${ctype(scheme.accumulator)}${N} correction = 0;
% if scheme.sums_weights:
for (int visit = 0; visit < visits && ${is_first}; visit++) {
    ${lib["convolution/gpu_geometry"].enter_tap(geometry, "visit")}
    correction += vload${N}((tap * groups + group) * blocks + block, corrections);
}
% endif
<% result = "sums[p]" + " + correction" * scheme.sums_weights + " - weights_zero * x_sums[p]" * scheme.sums_x %>\
const int channel = group * group_filters + block * ${N};
% for count in filter(None, (N, scheme.filter_tail)):
${"else " * (count < N)}if (block * ${N} + ${int(count)} <= group_filters) {
    ${lib.formula.per_channel(formula, N, "channel", count)}
    #pragma unroll
    for (int p = 0; p < ${pixels}; p++) {
        if (outputs[p].w < 0) continue;
        const int at = outputs[p].w * pitch + channel;
        ${lib.formula.store(formula, N, "at", result, count, aligned=not scheme.filter_tail)}
    }
}
% endfor
</%def>
