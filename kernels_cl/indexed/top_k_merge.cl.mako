## Writes `span` places of the merger of two neighbouring rankings. The left one wins ties.
<% outranks = fn.ranking.outranks(ctype(dtypes["x"])) %>\
const int pair = item / pieces, row = pair / runs, run = pair - row * runs;
const int remaining = length - run * width;
const int left_count = remaining < half_kept ? remaining : half_kept;
const int beyond = remaining < half_width ? 0 : remaining - half_width;
const int right_count = beyond < half_kept ? beyond : half_kept;
const int count = left_count + right_count < kept ? left_count + right_count : kept;
const int first = (item - pair * pieces) * span;
if (first >= count) return;
x += row * length;
merged += pair * kept;
__global const int *left = ranked + (row * half_runs + 2 * run) * half_kept, *right = left + half_kept;

// Bisect for how many of the places before `first` the left ranking fills.
int i = first > right_count ? first - right_count : 0, most = first < left_count ? first : left_count;
while (i < most) {
    const int middle = (i + most) >> 1;
    if (${outranks}(x[right[first - middle - 1]], x[left[middle]])) most = middle;
    else i = middle + 1;
}
for (int place = first, j = first - i; place < count && place < first + span; place++) {
    const bool from_right = i == left_count || (j < right_count && ${outranks}(x[right[j]], x[left[i]]));
    merged[place] = from_right ? right[j++] : left[i++];
}
