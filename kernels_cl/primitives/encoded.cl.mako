## Steps on small floats, float64 and complex64, whose registers hold their bits, so that no extension is needed.

<%def name="from_small(N, x, form)">${fn.small_floats.to_float(N, form)}(${x})</%def>
<%def name="to_small(N, x, form)">${fn.small_floats.from_float(N, form)}(${x})</%def>

## `element` is float32, bool or an integer type.
<%def name="from_double(N, x, element)">
% if element.kind == "b":
${lib["primitives/logic"].is_nonzero(N, f"({x} & LONG_MAX)")}
% else:
<% function = fn.binary64_casts.narrowed() if element.kind == "f" else fn.binary64_casts.truncated(element) %>\
${lib["primitives/encoded"].each_lane(N, register(element), function, x)}
% endif
</%def>

<%def name="to_double(N, x, element)">
<% function = fn.binary64_casts.widened() if element.kind == "f" else fn.binary64_casts.of_integer(kind_of(element) == "i") %>\
${lib["primitives/encoded"].each_lane(N, "long", function, x)}
</%def>

## The bits of magnitudes are in the order of their values, and those of a NaN are above infinity's.
<%def name="compare_doubles(N, a, b, symbol)">
<%
    keys = (f"({x} < 0 ? -({x} & LONG_MAX) : {x})" for x in (a, b))
    has_nan = " | ".join(f"(({x} & LONG_MAX) > 0x7ff0000000000000L)" for x in (a, b))
    holds = f"({f' {symbol} '.join(keys)}) {'|' if symbol == '!=' else '& ~'}({has_nan})"
%>\
${lib.memory.convert("int", N, holds)} & 1
</%def>

<%def name="each_lane(N, T, function, x)">
(${T}${N})(${", ".join(f"{function}({x if N == 1 else lanes_of(x, lane, 1)})" for lane in range(N))})
</%def>

## The real part at bit 0, or the imaginary part at bit 32.
<%def name="complex_part(N, x, bit)">as_float${N}(${lib.memory.convert("uint", N, f"as_ulong{N}({x}) >> {bit}")})</%def>

<%def name="to_complex(N, real, imaginary)">
<% low, high = (lib.memory.convert("ulong", N, f"as_uint{N}({part})") for part in (real, imaginary)) %>\
as_long${N}(${high} << 32 | ${low})
</%def>

## "add", "multiply", "maximum" or "minimum". An extreme is `a` where either is NaN.
<%def name="on_doubles(N, a, b, operation)">
<%
    if operation in ("add", "multiply"):
        pattern = getattr(fn.doubles, operation)() + "({0}, {1})"
    else:
        order = "{0}, {1}" if operation == "maximum" else "{1}, {0}"
        pattern = f"({fn.doubles.is_less()}({order}) ? {{1}} : {{0}})"
%>\
${lib.lanes.each("long", N, pattern, a, b)}
</%def>
