## Reports an element of x that lies in [low, high]. Each work-item scans `span` of them.
const int start = item * ${span}, end = size - start < ${span} ? size : start + ${span};
for (int at = start; at < end; at++) {
    if (x[at] >= low && x[at] <= high) {
        ${lib.fault.report("fault", "x[at]")}
        break;
    }
}
