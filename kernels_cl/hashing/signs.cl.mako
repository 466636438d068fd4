## A number whose bits, the first highest, say which of `bits` scores are positive. `spacing` sets numbers apart.
uint number = 0;
for (int bit = 0; bit < bits; bit++) number = number << 1 | ${fn.doubles.is_less()}(0, scores[item * bits + bit]);
y[item] = as_int(number + (uint)item * (uint)spacing);
