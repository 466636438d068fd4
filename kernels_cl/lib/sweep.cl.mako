## Three nested blocks that visit a work-item's share of an NHWC result. With `whole_rows` they are loops;
## without, the work-item has one vector, and a launch begins at `first_item`.
## Import them with a namespace tag, since they take a body.

## Declares `row`, which counts through the batch, and its `image` and `out_y`.
<%def name="rows()">
% if whole_rows:
const int end_row = rows - item * span < span ? rows : (item + 1) * span;
for (int row = item * span; row < end_row; row++) {
% else:
const int pixel = (uint)(first_item + item) / vectors;
const int row = (uint)pixel / out_width;
{
% endif
    const int image = (uint)row / out_height;
    const int out_y = row - image * out_height;
    ${caller.body()}
}
</%def>

## Declares `out_x`. A body that finishes several columns at once names the `following` one.
<%def name="columns(following='out_x + 1')">
% if whole_rows:
for (int out_x = 0; out_x < out_width; out_x = ${following}) {
% else:
{
    const int out_x = pixel - row * out_width;
% endif
    ${caller.body()}
}
</%def>

## Declares `channel`, the first of a vector. The body is told the `count` of lanes, if some do not exist.
<%def name="channels()">
% if whole_rows and tail:
{
    const int channel = 0;
    ${caller.body(count=tail)}
}
% elif whole_rows:
for (int next = 0; next < depth; next += ${lanes}) {
    // The last vector steps back to overlap the one before.
    const int channel = next < depth - ${lanes} ? next : depth - ${lanes};
    ${caller.body(count=None)}
}
% else:
const int channel = (first_item + item - pixel * vectors) * ${lanes};
    % if tail:
if (channel + ${lanes} > depth) {
    ${caller.body(count=tail)}
} else
    % endif
{
    ${caller.body(count=None)}
}
% endif
</%def>
