## Runs the chosen one of `checks`, each a name and a number of lanes, for runtime/opencl/self_test.py to compare.
<%def name="result(check, N)">
% if check in ("exp", "tanh", "floor", "round"):
${check}(x)
% elif check == "native exp2":
native_exp2(x)
% elif check == "log":
log(y)
% elif check == "pow":
pow(y, x)
% elif check == "fma":
fma(x, y, -(x * y))
% elif check == "fma as an instruction":
## A compiler fuses of its own accord only where that is no emulation.
${fn.dot.loose_multiply_add(N)}(x, y, y)
% elif check == "separate rounding":
x * y + y
% elif check == "division":
${lib["primitives/floats"].settle_quotient(N, "(x / y)", "x", "y")}
% elif check == "sqrt":
${lib["primitives/floats"].settle_root(N, "sqrt(y)", "y")}
% elif check == "float to integer":
${fn.rounding.round_within(N)}(x, -5.0f, 6.0f)
% elif check == "integer to float":
${lib.memory.convert("float", N, "a")}
% elif check == "narrow integers":
<% signed, unsigned = lib.memory.convert("char", N, "a >> 24"), lib.memory.convert("ushort", N, "b & 65535") %>\
${lib.memory.convert("int", N, signed)} * ${lib.memory.convert("int", N, unsigned)}
% elif check == "wide integers":
<% product = " * ".join(lib.memory.convert("long", N, it) for it in "ab") %>\
${lib.memory.convert("int", N, f"({product}) >> 32")}
% elif check == "clz":
clz(b >> 9)
% elif check == "fixed point":
${fn.fixedpoint.multiply_by_quantized_multiplier(N)}(a, b, -(b & 15))
% elif check == "pairs":
${fn.simd.dot_pairs(N)}(b >> 2, a, b & 0x0fff0fff)
% elif check == "float pairs":
<%
    def narrowed(number):
        shorts = f"{fn.float_pairs.narrow(N)}({lib.memory.convert('float', N, number)})"
        return lib.memory.convert("uint", N, f"as_ushort{N}({shorts})")
    def paired(low, high):
        return f"as_float{N}({narrowed(low)} | {narrowed(high)} << 16)"
%>\
${fn.float_pairs.totals(N)}(${fn.float_pairs.multiply_add(N)}(0.0f, ${paired("a >> 28", "b >> 28")}, ${paired("b & 7", "a & 7")}))
% elif check == "dot product" and target.is_cpu:
${fn.simd.dot_quads(N)}(b >> 2, a, b)
% elif check == "dot product":
${fn.dot.dot4()}(as_char4(a), as_char4(b), b >> 2)
#if !${lib.dot.is_offered()}
+ 1  // The plain body would be right, but slower than sums in float.
#endif
% elif check == "AVX-512":
## A compiler may take the CPU for an older one, in whose registers the tiles would not fit.
${fn.simd.has_avx_512()}() ? a : ~a
% elif check == "half":
convert_float${N}(convert_half${N}(x) * convert_half${N}(y))
% endif
</%def>
% for index, (check, lanes) in enumerate(checks):
<% N = Lanes(lanes) %>\
#pragma nounroll
for (int at = 0; chosen == ${index} && at < length; at += ${lanes}) {
    const float${N} x = ${lib.memory.load("float", N, "xs + at")}, y = ${lib.memory.load("float", N, "ys + at")};
    const int${N} a = ${lib.memory.load("int", N, "words + at")}, b = ${lib.memory.load("int", N, "factors + at")};
    const int${N} found = as_int${N}(${result(check, N)});
    ${lib.memory.store("int", N, "results + at", "found")}
}
% endfor
