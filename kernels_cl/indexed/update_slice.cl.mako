## Each work-item stores one word of `update`. A row along the last of the `rank` axes has `width` words.
<% R = register(dtypes["starts"]) %>\
int rest = item / width, at = item - rest * width;
% for axis in reversed(range(rank)):
{
    const ${R} start = starts[${axis}];
    const int corner = start < 0 ? 0 : start > room${axis} ? room${axis} : (int)start;
    at += (corner + rest % length${axis}) * stride${axis};
    rest /= length${axis};
}
% endfor
% if "saved" in dtypes:
saved[item] = y[at];
places[item] = at;
% endif
y[at] = update[item];
