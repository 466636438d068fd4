## What the kernels that add rows to a cache share. A *matrix* is one head of one entry of the batch.

## Writes `span` rows of `matrix` from `first_row` on, counted among those that are written.
## `each` is the head of a loop over `at`, or nothing.
<%def name="write_rows(N, each='')">
<%
    after = lib.memory.after

    def filled(source, place):
        zeros = f"(float{N})(0.0f)"
        loaded = lib.memory.load("float", N, f"{source} + at" if each else source, aligned=True) if source else zeros
        target = after("float", "y", place, "")
        return f"{each} {lib.memory.store('float', N, f'{target} + at' if each else target, loaded, aligned=True)}"
%>
${lib.index.split("matrix", "heads", "entry", "head")}
const int start = starts[entry], own_added = entry * added_entry + head * added_head + column;
int row = ${"first_row" if "old" in dtypes else "start + first_row"};
const int wanted_end = row + (rows - first_row < span ? rows - first_row : span), end = wanted_end < capacity ? wanted_end : capacity;
y = ${after("float", "y", "matrix * capacity * width + column", "")};
% if "old" in dtypes:
const int kept = start < old_rows ? start : old_rows, kept_end = kept < end ? kept : end;
old = ${after("float", "old", "matrix * old_rows * width + column")};
    % if each:
// Whole rows lie together.
for (ptrdiff_t at = row * width; at < kept_end * width; at += ${int(N)}) {
    ${fn.simd.prefetch()}(old + at + 512);
    ${lib.memory.store("float", N, "y + at", lib.memory.load("float", N, "old + at"))}
}
    % else:
#pragma unroll 1
for (int place = row * width; place < kept_end * width; place += width) ${filled(after("float", "old", "place"), "place")}
    % endif
row = row > kept_end ? row : kept_end;
% endif
#pragma unroll 1
for (; row < end; row++) {
    if ((uint)(row - start) < (uint)added_rows) ${filled(after("float", "added", "own_added + (row - start) * added_row"), "row * width")}
    else ${filled(None, "row * width")}
}
</%def>
