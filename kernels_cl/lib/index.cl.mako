## Taking a work-item's number apart. A Mali has no integer division, and takes over 20 instructions for one.

## Declares `quotient` and `rest`. `divisor` is a kernel argument; see `divisors` in kernels/gpu/grid.py.
<%def name="split(number, divisor, quotient, rest)">
% if f"{divisor}_inverse" in dtypes:
const int ${quotient} = (int)(((float)(${number}) + 0.5f) * ${divisor}_inverse);
% elif f"{divisor}_inverse_or_zero" in dtypes:
int ${quotient} = (int)(((float)(${number}) + 0.5f) * ${divisor}_inverse_or_zero);
if (${divisor}_inverse_or_zero == 0.0f) ${quotient} = (uint)(${number}) / (uint)${divisor};
% else:
const int ${quotient} = (uint)(${number}) / (uint)${divisor};
% endif
const int ${rest} = (${number}) - ${quotient} * ${divisor};
</%def>

## Declares a work-item's `column` and `row` in a group that is `width` wide. Neighbours go by pairs of rows,
## since NVIDIA's local memory serves a vector twice as fast where two neighbours read the same.
<%def name="in_pairs(width, column, row)">
<% member = "(uint)get_local_id(0)" %>\
const int ${column} = ${member} / 2 % ${width}, ${row} = ${member} / ${2 * width} * 2 + ${member} % 2;
</%def>

## Declares first_<name> and end_<name>: the part numbered `part` when `total` is cut into nearly equal `parts`.
<%def name="share(name, total, part, parts)">
const int first_${name} = (ulong)(${part}) * (uint)(${total}) / (uint)${parts};
const int end_${name} = (ulong)(${part} + 1) * (uint)(${total}) / (uint)${parts};
</%def>
