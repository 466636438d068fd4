## One cell of the basic LSTM. Each row of `sums` holds the input, update, forget and output gate in turn.
<%
    is_real = dtypes["cell"].kind == "f"
    arithmetic = lib["recurrent/real" if is_real else "recurrent/integer"]
    T = register(dtypes["cell"])
    shifted = None if is_real else fn.fixedpoint.rounding_divide_by_pot(Lanes(1))

    def times(a, b):
        return f"(({a} * {b} + (1 << 14)) >> 15)"

    def within(x, low, high):
        return lib["primitives/basic"].clamp(Lanes(1), x, low, high)
%>\
sums += item / cells * 3 * cells + item;
const ${T} input = ${arithmetic.sigmoid("sums[0]")}, update = ${arithmetic.activated("sums[cells]", "tanh")};
const ${T} forget = ${arithmetic.sigmoid("sums[2 * cells]")}, output = ${arithmetic.sigmoid("sums[3 * cells]")};
% if is_real:
const float kept = input * update + forget * cell_before[item];
cell[item] = kept;
y[item] = output * tanh(kept);
% else:
// Gates have 15 fractional bits, the cell 11, the argument of tanh 12, and the result 7.
const int kept = ${shifted}(${times("input", "update")}, 4) + ${times("forget", "cell_before[item]")};
cell[item] = ${within("kept", "SHRT_MIN", "SHRT_MAX")};
const int argument = ${within("2 * kept", "SHRT_MIN", "SHRT_MAX")};
const int result = ${shifted}(${times("output", arithmetic.activated("argument", "tanh"))}, 8);
y[item] = 128 + (result < 127 ? result : 127);
% endif
