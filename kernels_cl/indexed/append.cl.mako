## What the kernels that add rows to a cache share. A *matrix* is one head of one entry of the batch.

## Writes `span` rows of `matrix` from `first` on, counted among those that are written.
## `each` is the head of a loop over `at`, or nothing.
<%def name="write_rows(N, each='')">
<%
    after = lib.memory.after

    def filled(source):
        zeros = f"(float{N})(0.0f)"
        loaded = lib.memory.load("float", N, f"{source} + at" if each else source, aligned=True) if source else zeros
        return f"{each} {lib.memory.store('float', N, 'y + at' if each else 'y', loaded, aligned=True)}"

    next_row = f"row++, y = {after('float', 'y', 'width', '')}"
%>
${lib.index.split("matrix", "heads", "entry", "head")}
const int start = starts[entry], own_added = entry * added_entry + head * added_head + column;
int row = ${"first" if "old" in dtypes else "start + first"};
const int wanted_end = row + (rows - first < span ? rows - first : span), end = wanted_end < capacity ? wanted_end : capacity;
y = ${after("float", "y", "(matrix * capacity + row) * width + column", "")};
% if "old" in dtypes:
const int kept = start < old_rows ? start : old_rows, kept_end = kept < end ? kept : end;
old = ${after("float", "old", "(matrix * old_rows + row) * width + column")};
    % if each:
if (row < kept_end) {  // Whole rows lie together.
    const int count = (kept_end - row) * width;
    for (int at = 0; at < count; at += ${int(N)}) {
        ${fn.simd.prefetch()}(old + at + 512);
        ${lib.memory.store("float", N, "y + at", lib.memory.load("float", N, "old + at"))}
    }
    row = kept_end;
    y += count;
}
    % else:
#pragma unroll 1
for (; row < kept_end; ${next_row}, old = ${after("float", "old", "width")}) ${filled("old")}
    % endif
% endif
#pragma unroll 1
for (; row < end; ${next_row}) {
    if ((uint)(row - start) < (uint)added_rows) ${filled(after("float", "added", "own_added + (row - start) * added_row"))}
    else ${filled(None)}
}
</%def>
