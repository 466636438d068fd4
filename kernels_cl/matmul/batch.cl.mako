## Advances each of `pointers` to its operand for the product numbered `matrix`.
<%def name="locate(rank, *pointers)">
% if rank:
{
    uint rest = matrix;
    % for axis in reversed(range(rank)):
        % for it in pointers:
    ${it} += (int)(rest${f" % length{axis}" if axis else ""}) * ${it}_stride${axis};
        % endfor
        % if axis:
    rest /= length${axis};
        % endif
    % endfor
}
% endif
</%def>
