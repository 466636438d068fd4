## Floats are added up one by one, as the reference does, since each sum is rounded.
% if dtypes["y"].kind == "f":
float value = first_step ? y[first_step - 1] + *delta : *start;
for (int at = first_step; at < end_step; at++, value += *delta) y[at] = value;
% else:
y[item] = (ulong)*start + (ulong)item * (ulong)*delta;
% endif
