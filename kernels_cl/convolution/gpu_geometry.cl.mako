## Windows, and the phases of a transposed convolution; see gpu_geometry.py. Outputs are numbered within a phase.

## Gives both kinds the same variables. `first_visit` counts the taps of earlier phases.
<%def name="enter_phase(geometry)">
% if geometry == "transposed":
const int8 facts = ${lib.memory.load("int", Lanes(8), lib.memory.after("int", "phases", "8 * phase"), aligned=True)};
const int offset_y = facts.s0, visits_y = facts.s1, origin_y = facts.s2;
const int offset_x = facts.s3, visits_x = facts.s4, origin_x = facts.s5, phase_width = facts.s6;
const int first_visit = facts.s7;
const int stride_y = 1, stride_x = 1, dilation_y = 1, dilation_x = 1;
% else:
const int offset_y = 0, offset_x = 0, spread_y = 1, spread_x = 1, phase_width = out_width, first_visit = 0;
% endif
</%def>

## Declares the first input of the window of output (image, at_y, at_x), and that output's place in y.
<%def name="locate()">
const int top = at_y * stride_y + origin_y, left = at_x * stride_x + origin_x;
const int out_y = at_y * spread_y + offset_y, out_x = at_x * spread_x + offset_x;
const int out_pixel = (image * out_height + out_y) * out_width + out_x;
</%def>
