## 1 / sqrt(x) as a quantized multiplier, by the reference's five Newton steps. `part` is "multiplier" or "shift".
<%def name="part_of(name, part)">
static int ${name}(const int x)
{
    if (x <= 1) return ${"INT_MAX" if part == "multiplier" else 0};
    // Shifting by this many pairs of bits brings x into [2^27, 2^29).
    const int pairs = ((int)clz(x) - 1) / 2 - 1;
    const int shift = pairs - 11;
% if part == "shift":
    return shift < 0 ? shift : 0;
% else:
<% multiply, raised = fn.fixedpoint.high_multiply(Lanes(1)), fn.fixedpoint.saturating_shift_left(Lanes(1)) %>\
    // From here on, numbers have 28 fractional bits.
    const int half_x = (((pairs < 0 ? x >> 2 : x << 2 * pairs) >> 1) + 1) >> 1;
    int root = 1 << 28;
    for (int i = 0; i < 5; i++) {
        const int cube = ${raised}(${multiply}(${multiply}(root, root), root), 6);
        root = ${raised}(${multiply}(3 << 27, root) - ${multiply}(half_x, cube), 3);
    }
    root = ${multiply}(root, 1518500250);  // sqrt(1/2)
    return shift > 0 ? root << shift : root;
% endif
}
</%def>
