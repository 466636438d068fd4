## Shortens rows without changing their extremes: each team keeps the two of its part.
${lib["hybrid/search"].find_part(members)}
${lib["hybrid/search"].search("x", "start", "end", members, Lanes(lanes), extremes)}
if (member == 0) {
    y[2 * unit] = low;
    y[2 * unit + 1] = high;
}
