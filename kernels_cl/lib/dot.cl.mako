## How GPUs sum products: by the 4-way 8-bit dot product, or one at a time.

## A condition for the preprocessor. A driver may list an extension, and yet hide it from a program.
<%def name="is_offered()">
% if target.dot_product == "arm":
defined(cl_arm_integer_dot_product_int8)
% elif target.dot_product == "khr":
defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
% else:
1
% endif
</%def>

## sum + a . b. Intel's compiler makes its instruction of the plain body.
<%def name="dot4(name)">
% if target.dot_product == "arm":
#ifdef cl_arm_integer_dot_product_int8
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#endif
#ifdef cl_arm_integer_dot_product_accumulate_int8
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
#endif
% endif
INLINE int ${name}(const char4 a, const char4 b, int sum)
{
% if target.dot_product == "nvidia":
    __asm__("dp4a.s32.s32 %0, %1, %2, %3;" : "=r"(sum) : "r"(as_int(a)), "r"(as_int(b)), "r"(sum));
    return sum;
% elif target.dot_product == "amd":
#if defined(__GFX11__) || defined(__GFX12__)
    return __builtin_amdgcn_sudot4(true, as_int(a), true, as_int(b), sum, false);
#else
    return __builtin_amdgcn_sdot4(as_int(a), as_int(b), sum, false);
#endif
% else:
    % if target.dot_product == "arm":
#if defined(cl_arm_integer_dot_product_accumulate_int8)
    return arm_dot_acc(a, b, sum);
#elif defined(cl_arm_integer_dot_product_int8)
    return sum + arm_dot(a, b);
#endif
    % elif target.dot_product == "khr":
#if ${lib.dot.is_offered()}
    return sum + dot_4x8packed_ss_int(as_uint(a), as_uint(b));
#endif
    % endif
    return sum + a.s0 * b.s0 + a.s1 * b.s1 + a.s2 * b.s2 + a.s3 * b.s3;
% endif
}
</%def>

## a * b + sum, correctly rounded once or twice. For whole numbers whose sums stay below 2^24 it is exact.
## That is one instruction at full rate, where integers take two, and the multiplication a quarter of the rate.
<%def name="loose_multiply_add(name, N)">
INLINE float${N} ${name}(const float${N} a, const float${N} b, const float${N} sum)
{
    #pragma OPENCL FP_CONTRACT ON
    return a * b + sum;
}
</%def>

## The multiply-add for halves. Intel's compiler makes two instructions of their `mad`.
<%def name="on_halves()">${"fma" if target.has_fma else "mad"}</%def>

## `sum + a * b` in the NumPy dtype `product`, for a layer whose sums have the dtype `accumulator`.
<%def name="multiply_add(product, accumulator, N, a, b, sum)">
% if product.kind == "i":
${sum} + ${a} * ${b}
% elif product.itemsize == 2:
${lib.dot.on_halves()}(${a}, ${b}, ${sum})
% else:
${"mad" if accumulator.kind == "f" else fn.dot.loose_multiply_add(N)}(${a}, ${b}, ${sum})
% endif
</%def>

## Adds the product of 16 rows and 8 columns of 32 signed bytes, which 32 work-items hold between them.
## Work-item 4g + t has bytes 4t to 4t + 3 of each half of the depth: of rows g and g + 8, and of column g.
## It has the sums of those rows with columns 2t and 2t + 1.
<%def name="matrices(name)">
INLINE int4 ${name}(const uint4 rows, const uint2 column, const int4 sums)
{
    int a = sums.s0, b = sums.s1, c = sums.s2, d = sums.s3;
    __asm__ volatile(
        "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(a), "+r"(b), "+r"(c), "+r"(d)
        : "r"(rows.s0), "r"(rows.s1), "r"(rows.s2), "r"(rows.s3), "r"(column.s0), "r"(column.s1));
    return (int4)(a, b, c, d);
}
</%def>
