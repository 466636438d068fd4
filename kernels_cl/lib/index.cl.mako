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
