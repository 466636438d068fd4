## Steps `start` to `stop` of `lanes` running sums, which go on from the step before.
<%
    T, N = ctype(dtypes["y"]), Lanes(lanes)
    x_before, y_before = (lib.memory.load(T, N, f"{it} + (at - stride)") for it in "xy")

    def added(a, b):
        return f"{a} + {b}" if T == "float" else f"as_{T}{N}(as_u{T}{N}({a}) + as_u{T}{N}({b}))"
%>\
int at = item / strips * plane + item % strips * ${lanes} + origin + start * stride;
${T}${N} total = 0;
if (start) total = ${added(y_before, x_before) if exclusive else y_before};
for (int i = start; i < stop; i++, at += stride) {
    const ${T}${N} next = ${added("total", lib.memory.load(T, N, "x + at"))};
    ${lib.memory.store(T, N, "y + at", "total" if exclusive else "next")}
    total = next;
}
