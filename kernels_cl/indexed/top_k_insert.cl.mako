## Lists the positions of the `kept` best elements of one run of `width`, best first.
<% T = ctype(dtypes["x"]); outranks = fn.ranking.outranks(T) %>\
const int row = item / runs, first = (item - row * runs) * width;
const int end = length - first < width ? length : first + width;
x += row * length;
ranked += item * kept;
int filled = 0;
${T} worst = 0;
for (int at = first; at < end; at++) {
    const ${T} element = x[at];
    if (filled == kept && !${outranks}(element, worst)) continue;
    if (filled < kept) filled++;
    int place = filled - 1;
    for (; place > 0 && ${outranks}(element, x[ranked[place - 1]]); place--) ranked[place] = ranked[place - 1];
    ranked[place] = at;
    worst = x[ranked[filled - 1]];
}
