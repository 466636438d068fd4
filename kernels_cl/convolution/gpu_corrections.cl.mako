## What x's zero point adds to a sum, for one tap of one filter, from packed weights that only the device knows.
const int lane = item % ${lanes};
const int column = item / ${lanes} % columns;
const int tap = item / ${lanes} / columns;
int sum = 0;
for (int row = tap * steps; row < (tap + 1) * steps; row++)
    for (int k = 0; k < ${step}; k++)
        sum += weights[((row * ${lanes} + lane) * columns + column) * ${step} + k];
corrections[item] = x_zero * (depth * weights_zero - sum);
