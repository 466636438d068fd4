## What the kernels share in which a team of `members`, which may be one, takes a part of a row.

## Declares the `row` and its `part`, which is the elements of x from `start` up to `end`.
<%def name="find_part(members)">
const int unit = first + ${"(int)get_group_id(0)" if members > 1 else "item"};
const int member = ${"get_local_id(0)" if members > 1 else 0}, row = (uint)unit / parts, part = unit - row * parts;
const int start = row * length + part * span, end = start + min(span, length - part * span);
</%def>

## Declares `low` and `high`: the extremes of zero and of the floats in `source` from `start` up to `end`.
## Unless the team has one member, those are whole aligned vectors.
<%def name="search(source, start, end, members, N, extremes)">
% if members == 1:
const float2 both = ${fn.hybrid.extremes()}(${source} + ${start}, ${end} - ${start});
const float low = both.x, high = both.y;
% else:
float${N} lows = 0.0f, highs = 0.0f;
#pragma unroll 4
for (int at = ${start} + member * ${int(N)}; at < ${end}; at += ${members * N}) {
    const float${N} some = ${lib.memory.load("float", N, f"{source} + at", aligned=True)};
    lows = fmin(lows, some);
    highs = fmax(highs, some);
}
    % for name, reducer in zip(("low", "high"), extremes):
float ${name} = ${fn.reducer.across_lanes(N, reducer)}(${name}s);
${lib.reducer.across_group(reducer, Lanes(1), name, members)}
    % endfor
% endif
</%def>
