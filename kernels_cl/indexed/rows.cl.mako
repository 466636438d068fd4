## Declares `source`: the row of a table that entry `entry` of `indices` names, or -1 if it is out of range.
<%def name="find(depth, entry)">
int source = 0;
% for axis in range(depth):
{
    const ${register(dtypes["indices"])} index = indices[(${entry}) * ${depth} + ${axis}];
    if (index < 0 || index >= length${axis}) {
    % if "fault" in dtypes:
        ${lib.fault.report("fault", "index > INT_MAX ? INT_MAX : index < INT_MIN ? INT_MIN : index")}
    % endif
        source = -1;
    } else if (source >= 0) {
        source = source * length${axis} + (int)index;
    }
}
% endfor
</%def>
