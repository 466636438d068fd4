## Finds each of `wanted` among the sorted `keys`, by bisection. Of equal keys the first counts. A miss has position -1.
const int key = wanted[item];
int low = 0, high = count;
while (low < high) {
    const int middle = (low + high) >> 1;
    if (keys[middle] < key) low = middle + 1;
    else high = middle;
}
const bool is_hit = low < count && keys[low] == key;
positions[item] = is_hit ? low : -1;
hits[item] = is_hit;
