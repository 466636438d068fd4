## A hash table that holds, for each distinct element, the least index at which it occurs. One launch fills it, and
## another looks each element up. Slots go to whoever comes first, but the results do not depend on that.
<%def name="key(at)">
% if dtypes["x"].kind == "f":
(as_uint(x[${at}]) << 1 ? as_uint(x[${at}]) : 0)
% else:
x[${at}]
% endif
</%def>\
const ulong own = ${key("item")};
uint slot = (uint)((own ^ own >> 29) * 0x9e3779b97f4a7c15UL >> 32) % slots;
for (;; slot = slot + 1 < slots ? slot + 1 : 0) {
% if "firsts" in dtypes:
    const int holder = table[slot];
% else:
    const int holder = atomic_cmpxchg(table + slot, -1, item);
    if (holder < 0) break;
% endif
    const ulong held = ${key("holder")};
    if (held == own) {
        ${"firsts[item] = holder" if "firsts" in dtypes else "atomic_min(table + slot, item)"};
        break;
    }
}
