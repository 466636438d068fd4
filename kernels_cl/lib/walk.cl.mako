## The loop over the windows of a tile of neighbouring outputs. `walk` is a Walk, from kernels/gpu/window.py.
##
## It needs the first window's corner `top` and `left`; `origin`, the index in x of what the work-item reads of
## its image's first pixel; `channels`; `visits_y` and `visits_x`, the numbers of taps; and the dilations.
<%!
    def start_of(y, x):
        return f"origin + ((uint){y} * width + {x}) * channels"

    def is_stepped(walk, target):
        """Intel takes four instructions to multiply. Mesa would work the step out again in every turn."""
        return walk.has_whole_rows and not target.steps_addresses
%>

<%def name="begin(walk)">
<% X, after = ctype(dtypes["x"]), lib.memory.after %>
int in_y = top, in_x = left;
uint start = ${start_of("top", "left")};
for (int turns = visits_y${"" if walk.has_whole_rows else f" * (visits_x / {walk.taps})"}; turns; turns--) {
    // A row of padding is one pixel, at a stride of 0.
    const bool has_row = (uint)in_y < (uint)height;
% if not is_stepped(walk, target):
    start = ${start_of("in_y", "in_x")};
% endif
    const uint stride = has_row ? channels : 0;
    __global const ${X} *outside = ${after(X, "padding", 0)};
    __global const ${X} *place = has_row ? ${after(X, "x", "start", signed=True)} : outside;
</%def>

## Whether an input of the turn lies within its row.
<%def name="is_inside(walk, distance)">
${"true" if walk.is_inside(distance) else f"(uint)(in_x + {distance}) < (uint)width"}
</%def>

## Declares `source<distance>`, a pointer to one input of the turn or to `padding`. Take the distances in order,
## and each just before its load: Mesa keeps a pointer in registers from where it is declared.
<%def name="source(walk, distance)">
<%
    X, previous = ctype(dtypes["x"]), max([0, *(it for it in walk.distances if it < distance)])
%>
place = ${lib.memory.after(X, "place", f"{distance - previous} * stride")};
__global const ${X} *source${distance} = ${lib.walk.is_inside(walk, distance)} ? place : outside;
</%def>

<%def name="end(walk)">
% if is_stepped(walk, target):
    start += (uint)dilation_y * width * channels;
% endif
% if walk.has_whole_rows:
    in_y += dilation_y;
% else:
    in_x += ${walk.taps} * dilation_x;
    if (in_x - left == visits_x * dilation_x) {
        in_x = left;
        in_y += dilation_y;
    }
% endif
}
</%def>
