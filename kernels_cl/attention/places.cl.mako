## Where one new token stands in its sequence. Bad lengths are reported, and brought within the cache.
const int entry = item / tokens, token = item - entry * tokens;
int last = lasts[entry];
if (last < 0 || last >= longest) {
    ${lib.fault.report("fault", "last")}
    last = 0;
}
% if "counts" in dtypes:
const int count = counts[entry] < 0 ? 0 : counts[entry] < tokens ? counts[entry] : tokens;
% else:
const int count = tokens;
% endif
const int start = last < count ? 0 : last + 1 - count;
% if "period" in dtypes:
<% evicted = "({0} > capacity ? ({0} - capacity + period - 1) / period * period : 0)".format %>\
const int gone = ${evicted("start")};
% else:
const int gone = 0;
% endif
if (token == 0) {
    starts[entry] = start - gone;
    evictions[entry] = ${f"{evicted('last + 1')} - gone" if "period" in dtypes else 0};
}
positions[item] = ${"token < count ? start + token : 0" if "counts" in dtypes else "start + token"};
ends[item] = 1 - gone + ${"(start + token < last ? start + token : last)" if is_causal else "last"};
