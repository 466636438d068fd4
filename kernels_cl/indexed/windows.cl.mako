## The operand's row for each row in a stack of windows, or -1 if there is none.
## `along` has, for each axis of the stack, the operand's axis that it runs along, or None if it picks indices.
int rest = item, vector = 0, place = 0;
% for axis in reversed(range(len(along))):
const int at${axis} = rest % count${axis};
rest /= count${axis};
    % if along[axis] is None:
vector += at${axis} * pitch${axis};
    % endif
% endfor
% for axis in range(rank):
<% offset, window = (f"at{along.index(axis)}", f"count{along.index(axis)}") if axis in along else (0, 1) %>\
{
    % if axis in indexed:
    const ${ctype(dtypes["indices"])} start = indices[vector + ${indexed.index(axis)} * vector_pitch];
    % else:
    const int start = 0;
    % endif
    % if clamps:
    const int last = length${axis} - ${window};
    place = place * length${axis} + (start < 0 ? 0 : start > last ? last : (int)start) + ${offset};
    % else:
    const bool is_inside = place >= 0 && start >= -${offset} && start < length${axis} - ${offset};
    place = is_inside ? place * length${axis} + (int)start + ${offset} : -1;
    % endif
}
% endfor
places[item] = place;
