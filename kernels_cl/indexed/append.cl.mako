## What the kernels that add rows to a cache share. A *matrix* is one head of one entry of the batch.

<%def name="find_matrix()">
const int entry = (uint)matrix / (uint)heads, start = starts[entry];
y += matrix * capacity * width;
% if "old" in dtypes:
old += matrix * old_rows * width;
% endif
added += entry * added_entry + (matrix - entry * heads) * added_head;
</%def>

## Writes the row numbered `number` among those that are written. `each` is a loop over `at`, or nothing.
<%def name="write_row(N, number, each='')">
<%
    def filled(source):
        loaded = lib.memory.load("float", N, f"{source} + at", aligned=True) if source else f"(float{N})(0.0f)"
        return f"{each} {lib.memory.store('float', N, 'y + row * width + at', loaded, aligned=True)}"
%>
% if "old" in dtypes:
const int row = ${number};
if (row < start && row < old_rows) ${filled("old + row * width")}
else if (row >= start && row - start < added_rows) ${filled("added + (row - start) * added_row")}
else ${filled(None)}
% else:
const int row = start + ${number};
if (row < capacity) ${filled(f"added + {number} * added_row")}
% endif
</%def>
