## Finds each of `wanted` among the sorted `keys`, by bisection. A miss has position -1.
const int key = wanted[item];
int low = 0, high = count, position = -1;
while (low < high && position < 0) {
    const int middle = (low + high) >> 1;
    if (key < keys[middle]) high = middle;
    else if (key > keys[middle]) low = middle + 1;
    else position = middle;
}
positions[item] = position;
hits[item] = position >= 0;
