## Which inputs and taps make an output. `geometry` is "pointwise", "window" or "transposed".
##
## Outputs that are equal modulo the stride form one phase of a transposed convolution. A phase is an ordinary
## convolution over every stride-th tap, whose window runs backwards. Other geometries have a single phase.
## Within a phase, outputs are numbered over a grid of batch * grid_y * grid_x, and taps by `visit`.

## Declares what the other defs need to know of the phase, and the number of its taps, `visits`.
<%def name="enter_phase(geometry, phase)">
const int grid_size = batch * grid_y * grid_x;
% if geometry == "pointwise":
const int visits = 1;
% elif geometry == "window":
const int visits_x = taps_x, visits = taps_y * taps_x;
% else:
const int phase_y = ${phase} / phases_x, phase_x = ${phase} % phases_x;
    % for axis in "yx":
const int first_${axis} = (phase_${axis} + pad_${axis}) % stride_${axis};
const int visits_${axis} = first_${axis} < taps_${axis} ? (taps_${axis} - 1 - first_${axis}) / stride_${axis} + 1 : 0;
    % endfor
const int visits = visits_y * visits_x;
% endif
</%def>

## An int4 for the output numbered `pixel`: its window's first column and row, the first input pixel of its
## image, and its own place in y. The place is negative if there is no such output; the rest is then still valid.
<%def name="locate(geometry, variable, pixel)">
{
    const uint at = ${pixel} < grid_size ? ${pixel} : grid_size - 1;
% if geometry == "pointwise":
    ${variable} = (int4)(0, 0, (int)at, ${pixel} < grid_size ? (int)at : -1);
% else:
    const int at_x = at % grid_x, at_y = at / grid_x % grid_y, image = at / grid_x / grid_y;
    % if geometry == "window":
    ${variable} = (int4)(
        at_x * stride_x - pad_x, at_y * stride_y - pad_y, image * height * width, ${pixel} < grid_size ? (int)at : -1);
    % else:
    const int out_x = at_x * stride_x + phase_x, out_y = at_y * stride_y + phase_y;
    const bool exists = ${pixel} < grid_size && out_x < out_width && out_y < out_height;
    ${variable} = (int4)(
        at_x + (phase_x + pad_x) / stride_x, at_y + (phase_y + pad_y) / stride_y, image * height * width,
        exists ? (image * out_height + out_y) * out_width + out_x : -1);
    % endif
% endif
}
</%def>

## Declares `tap`, the index into the weights, and `reach`, its distance from the window's first input.
<%def name="enter_tap(geometry, visit)">
% if geometry == "pointwise":
const int tap = 0;
% else:
const int visit_y = (uint)${visit} / visits_x, visit_x = ${visit} - visit_y * visits_x;
    % if geometry == "window":
const int tap = ${visit};
const int2 reach = (int2)(visit_x * dilation_x, visit_y * dilation_y);
    % else:
const int tap = (first_y + visit_y * stride_y) * taps_x + first_x + visit_x * stride_x;
const int2 reach = (int2)(-visit_x, -visit_y);
    % endif
% endif
</%def>

## The index in x of what a located output reads at this tap, for its `group`. Negative for padding.
<%def name="source(geometry, located)">
% if geometry == "pointwise":
(${located}.z * groups + group) * depth
% else:
(uint)(${located}.x + reach.x) < (uint)width && (uint)(${located}.y + reach.y) < (uint)height
    ? ((${located}.z + (${located}.y + reach.y) * width + ${located}.x + reach.x) * groups + group) * depth : -1
% endif
</%def>
