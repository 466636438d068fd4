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
int holder = -1;
## No `break`: after one, Mesa 22's llvmpipe loses what the work-items that left early had loaded.
for (bool is_found = false; !is_found;) {
    holder = ${"table[slot]" if "firsts" in dtypes else "atomic_cmpxchg(table + slot, -1, item)"};
    holder = holder < 0 ? item : holder;
    is_found = (ulong)${key("holder")} == own;
    slot = is_found ? slot : (slot + 1) % slots;
}
${"firsts[item] = holder" if "firsts" in dtypes else "atomic_min(table + slot, item)"};
