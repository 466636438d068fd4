## A work-item for each of a row's `spans`.
const int row = (first + item) / spans, start = (first + item) % spans * span;
const int end = row * length + min(start + span, length);
ulong total = 0;
for (int at = row * length + start; at < end; at++) sums[at] = total += x[at];
totals[first + item] = total;
