## What takes x's zero point out of one filter's sum in one phase, from weights that only the device knows.
const int filter = item % filters, phase = item / filters;
${ctype(dtypes["corrections"])} sum = 0;
for (int tap = 0; tap < taps; tap++)
    if (tap_phases[tap] == phase)
        for (int k = 0; k < depth; k++)
            sum += weights[filter * filter_stride + tap * tap_stride + k] - weights_zero;
corrections[item] = -x_zero * sum;
