## Each work-item copies one word, from its mirror image if it lies within its sequence's length.
const int position = item / step_stride % steps;
const ${register(dtypes["lengths"])} length = lengths[item / batch_stride % batches];
if (length > steps) ${lib.fault.report("fault", "length > INT_MAX ? INT_MAX : length")}
const int source = position < length && length <= steps ? (int)length - 1 - position : position;
y[item] = x[item + (source - position) * step_stride];
