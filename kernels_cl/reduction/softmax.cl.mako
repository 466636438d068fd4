## Three passes over a row: its peak, the sum of its exponentials, and each one's share. By type of `x`:
##   float   `beta`
##   8 bits  `exponentials`, with 31 fractional bits, by distance below the peak
##           and for a `logarithmic` share their `exponents`, with 26, from -16 up
##   int16   `multiplier` and `shift`, which scale that distance for the knots `exponentials`; and `reciprocals`
<%namespace name="lines" file="/reduction/lines.cl.mako"/>
<%
    N, one, element = Lanes(lanes), Lanes(1), dtypes["x"]
    R, is_float, is_byte = register(element), element.kind == "f", element.itemsize == 1
    below = f"{lib.memory.convert(R, N, 'elements')} - ({R})peak"
    if is_float:
        exponential = term = f"{fn.curves.decay(N)}(({below}) * beta)"
    elif is_byte:
        exponential = f"{fn.softmax.byte_exponential(N)}({below}, exponentials)"
        term = f"(({exponential} >> 11) + 1) >> 1"
    else:
        exponential = term = f"{fn.softmax.short_exponential(N)}({below}, multiplier, shift, exponentials)"
%>
<%lines:units>
    ${lines.reduce_row(peak, "peak", "elements")}
    ${lines.reduce_row(adder, "sum", lib.reducer.term(adder, N, term))}
    % if logarithmic and is_float:
    const float logarithm = log(sum);
    % elif logarithmic:
    const int extra = max(${8 * adder.accumulator.itemsize - 31} - (int)clz(sum), 0);
    const int logarithm = min(${fn.logarithm.of_sum()}((int)(sum >> extra), extra), 1 << 30);
    % elif is_float:
    const float reciprocal = 1.0f / sum;
    % else:
    // The sum is (1 + fraction) * 2^magnitude, and the fraction has 31 bits.
<% top = 8 * adder.accumulator.itemsize - 1 %>\
    const int magnitude = ${top} - (int)clz(sum);
    const int fraction = (int)(sum << (${top} - magnitude) >> ${top - 31} & INT_MAX);
        % if is_byte:
    const int reciprocal = ${fn.integers.one_over_one_plus(one)}(fraction);
    const int right = magnitude + ${12 - 8 * result.itemsize};
        % else:
    const int position = (((fraction >> 14) + 1) >> 1) - 32768;
    const int reciprocal = ${fn.tables.interpolate(one)}(position < 32767 ? position : 32767, reciprocals);
    const int right = magnitude;
        % endif
    % endif
    <%lines:along_row args="fresh">
        % if logarithmic and is_float:
        const float${N} share = ${below} - logarithm;
        % elif logarithmic:
        const int${N} exponent = ${fn.softmax.byte_exponential(N)}(${below}, exponents) - logarithm;
        const int${N} steps = ${fn.fixedpoint.rounding_divide_by_pot(N)}(exponent, (int${N})(22));
        const int${N} bounded = ${lib["primitives/basic"].clamp(N, "steps", f"(int{N})(-255)", f"(int{N})(0)")};
        const int${N} share = bounded + ${127 if result.kind == "i" else 255};
        % elif is_float:
        const float${N} share = ${exponential} * reciprocal;
        % else:
<%
    product = f"{exponential} * reciprocal"
    if is_byte:
        product = f"{fn.fixedpoint.high_multiply(N)}({exponential}, (int{N})(reciprocal))"
    most = 2 ** (8 * result.itemsize) - 1 if is_byte else 32767
    least = -(most + 1) // 2 if is_byte and result.kind == "i" else 0
%>\
        const int${N} rounded = (((${product}) >> (right < 32 ? right - 1 : 31)) + 1) >> 1;
        const int${N} share = (rounded > ${most} ? (int${N})(${most}) : rounded) + ${least};
        % endif
        ${lines.store("share", R, fresh)}
    </%lines:along_row>
</%lines:units>
