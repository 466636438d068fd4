## A part of each complex128, or its magnitude.
% if part == "complex_abs":
y[item] = ${fn.doubles.magnitude()}(x[2 * item], x[2 * item + 1]);
% else:
y[item] = x[2 * item + ${int(part == "imag")}];
% endif
