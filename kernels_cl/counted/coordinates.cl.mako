if (ranks[item] >= 0) {
    uint rest = item;
% for axis in reversed(range(axes)):
    y[ranks[item] * ${axes} + ${axis}] = rest % length${axis};
    rest /= length${axis};
% endfor
}
