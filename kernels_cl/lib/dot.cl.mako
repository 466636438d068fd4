## The 4-way 8-bit dot product of GPUs.

## sum + a . b. The plain body also serves a driver that lists an extension but hides it from OpenCL C 1.2.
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
% else:
    % if target.dot_product == "arm":
#if defined(cl_arm_integer_dot_product_accumulate_int8)
    return arm_dot_acc(a, b, sum);
#elif defined(cl_arm_integer_dot_product_int8)
    return sum + arm_dot(a, b);
#endif
    % elif target.dot_product == "khr":
#ifdef __opencl_c_integer_dot_product_input_4x8bit_packed
    return sum + dot_4x8packed_ss_int(as_uint(a), as_uint(b));
#endif
    % endif
    return sum + a.s0 * b.s0 + a.s1 * b.s1 + a.s2 * b.s2 + a.s3 * b.s3;
% endif
}
</%def>

## The same for N = 4, 8 or 16 bytes.
<%def name="dot_bytes(name, N)">
INLINE int ${name}(const char${N} a, const char${N} b, int sum)
{
% for start in range(0, N, 4):
    sum = ${fn.dot.dot4()}(${lanes_of("a", start, 4)}, ${lanes_of("b", start, 4)}, sum);
% endfor
    return sum;
}
</%def>
