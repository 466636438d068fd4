## Counts the chosen elements of a span; or, given how many precede it, numbers them.
const int end = size - item * span < span ? size : (item + 1) * span;
int rank = ${"starts[item]" if "starts" in dtypes else 0};
for (int at = item * span; at < end; at++) {
% if chosen == "own index":
    const bool is_chosen = x[at] == at;
% elif dtypes["x"].kind == "f":
    const bool is_chosen = as_uint(x[at]) << 1;  // A device may compare a denormal as zero.
% else:
    const bool is_chosen = x[at];
% endif
% if "ranks" in dtypes:
    ranks[at] = is_chosen ? rank : -1;
% endif
    rank += is_chosen;
}
% if "counts" in dtypes:
counts[item] = rank;
% endif
