## A team quantizes a row. Or it takes a part of one, whose extremes an earlier launch has `found` part by part.
<% N, shared = Lanes(lanes), lib["hybrid/search"] %>\
${shared.find_part(members)}
% if "found" in dtypes:
${shared.search("found", "2 * row * parts", "2 * (row + 1) * parts", members, Lanes(2), extremes)}
% else:
${shared.search("x", "start", "end", members, N, extremes)}
% endif
const float4 grid = ${lib.hybrid.grid_for_codes(asymmetric)}((float2)(low, high));
if (part == 0 && member == 0) {
    scales[row] = grid.x;
    zeros[row] = grid.z;
}
int next = start + member * ${lanes};
for (; next <= end - ${lanes}; next += ${members * lanes}) ${lib.hybrid.store_codes(N, "next", aligned=True)}
% if target.is_cpu:
for (; next < end; next++) ${lib.hybrid.store_codes(Lanes(1), "next")}
% endif
