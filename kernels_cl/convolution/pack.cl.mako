## Packs weights that only the device knows. An index counts from 1, and 0 stands for a zero.
const int end = size - item * ${span} < ${span} ? size : (item + 1) * ${span};
for (int at = item * ${span}; at < end; at++) {
    const int index = indices[at];
    packed[at] = index ? weights[index - 1] - weights_zero : 0;
}
