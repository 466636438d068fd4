## Advances `x` and `y` to position `index` of the outer axes.
<%def name="locate(rank, index)">
% if rank:
{
    uint rest = ${index};
    % for axis in reversed(range(1, rank)):
    x += (int)(rest % length${axis}) * x_stride${axis};
    y += (int)(rest % length${axis}) * y_stride${axis};
    rest /= length${axis};
    % endfor
    x += (int)rest * x_stride0;
    y += (int)rest * y_stride0;
}
% endif
</%def>
