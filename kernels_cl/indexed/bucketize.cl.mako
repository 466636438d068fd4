## Counts the ascending `boundaries` that an element is not below.
% if dtypes["boundaries"].kind == "f":
const float key = (float)x[item];
% else:
## A float64, as an integer of the same order. A NaN is below nothing.
const long magnitude = x[item] & LONG_MAX;
const long key = x[item] >> 63 && magnitude <= 0x7ffL << 52 ? -magnitude : magnitude;
% endif
int low = 0, high = count;
while (low < high) {
    const int middle = (low + high) >> 1;
    if (key < boundaries[middle]) high = middle;
    else low = middle + 1;
}
y[item] = low;
