## Declares `image`, `out_y` and `out_x` for the output pixel numbered `pixel`.
<%def name="locate(pixel)">
const int out_x = (uint)(${pixel}) % out_width;
const int out_y = (uint)(${pixel}) / out_width % out_height;
const int image = (uint)(${pixel}) / out_width / out_height;
</%def>

## One product of a convolution, in the accumulator's type.
<%def name="product(accumulator, x, weight)">
% if accumulator.kind == "f":
(float)${x} * ${weight}
% else:
(${ctype(accumulator)})((${x} - x_zero) * (${weight} - weights_zero))
% endif
</%def>
