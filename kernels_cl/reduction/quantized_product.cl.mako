## One product for each work-item, rescaled after every factor by `multiplier` / 2^`right`.
x += item / inner * length * inner + item % inner;
long product = x[0] - zero;
for (int at = 1; at <= length; at++) {
    if (at < length) product *= x[at * inner] - zero;
    product = (product * multiplier + (1L << (right - 1))) >> right;
    product = product < INT_MIN ? INT_MIN : product > INT_MAX ? INT_MAX : product;
}
${lib.formula.finish(formula, Lanes(1), "item", "0", "(int)product")}
