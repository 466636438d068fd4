## Floats are added up one by one, as the reference does, since each sum is rounded.
% if dtypes["y"].kind == "f":
float value = *start;
for (int at = 0; at < count; at++, value += *delta) y[at] = value;
% else:
y[item] = (ulong)*start + (ulong)item * (ulong)*delta;
% endif
