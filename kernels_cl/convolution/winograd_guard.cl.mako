## Keeps Winograd's float results as good as the direct sum's.
##
## The transforms multiply each input with weights that the direct sum keeps it apart from, and rely on those terms
## to cancel. Their rounding errors stay. Those scale with the norm of a patch's inputs times that of the weights,
## so a result far below that product is doubtful, and is summed again directly. So is every result of a patch
## whose norm is not finite.

## The norm of a patch, from the sums of squares of all its inputs and of four probed pixels. Where one of those is
## under a sixteenth of the average, small results are no accident but the ordinary ones beside an outlier. The norm
## then counts sixteen times, which holds each result to about 1e-4 of its own value.
<%def name="norm_from(name)">
INLINE float ${name}(const float total, const float4 pixels)
{
    const long2 quiet = as_long2(pixels > 0.0f && pixels < total * (1.0f / (16 * 16 * 16)));
    return sqrt(total) * (quiet.x | quiet.y ? 16.0f : 1.0f);
}
</%def>

## The same on a CPU, from the `squares` of its inputs.
<%def name="patch_norm(name)">
INLINE float ${name}(
    const float8 squares, ${", ".join(f"__global const float *probe_{it}" for it in "abcd")}, const int depth)
{
    float8 a = 0.0f, b = 0.0f, c = 0.0f, d = 0.0f;
    #pragma nounroll
    for (ptrdiff_t k = 0; k + 8 <= depth; k += 8) {
% for it in "abcd":
        const float8 next_${it} = ${lib.memory.load("float", Lanes(8), f"probe_{it} + k")};
        ${it} = ${fn.simd.multiply_add(Lanes(8))}(${it}, next_${it}, next_${it});
% endfor
    }
    const float8 ab = (float8)(a.lo, b.lo) + (float8)(a.hi, b.hi), cd = (float8)(c.lo, d.lo) + (float8)(c.hi, d.hi);
    const float8 halves = (float8)(ab.even, cd.even) + (float8)(ab.odd, cd.odd);
    return ${fn["convolution/winograd_guard"].norm_from()}(${fn.simd.add_lanes("float")}(squares), halves.even + halves.odd);
}
</%def>

## Whether a lane is below its limit. An infinite limit and a NaN count too.
<%def name="doubts(magnitude, limit)">!(${magnitude} - ${limit} >= 0.0f)</%def>

## Whether any of a patch's four vectors of results is doubtful.
<%def name="any_doubtful(name, N)">
INLINE bool ${name}(${", ".join(f"const float{N} {it}" for it in (*"abcd", "limits"))})
{
    // Magnitudes order as their bits do.
    const int${N} ${", ".join(f"{it}_bits = as_int{N}({it}) & INT_MAX" for it in "abcd")};
    const int${N} upper = a_bits < b_bits ? a_bits : b_bits, lower = c_bits < d_bits ? c_bits : d_bits;
    const float${N} least = as_float${N}(upper < lower ? upper : lower);
    const int${N} doubts = ${lib["convolution/winograd_guard"].doubts("least", "limits")};
    const long4 doubtful = as_long4(${"doubts.lo | doubts.hi" if N == 16 else "doubts"});
    const long2 half_of_them = doubtful.lo | doubtful.hi;
    return (half_of_them.x | half_of_them.y) != 0;
}
</%def>

## One output, whose window starts at `from` among a patch's 4x4 pixels. Where a sum may overflow, its order
## decides the result, and `in_order` keeps the reference's.
<%def name="direct_sum(name)">
<% N = Lanes(8) %>\
INLINE float ${name}(__global const float *const *from, __global const float *w, const int depth, const bool in_order)
{
    float8 sums[3] = {0.0f, 0.0f, 0.0f};
    const int in_vectors = in_order ? 0 : depth & -8;
    #pragma nounroll
    for (int row = 0; row < 3; row++)
        #pragma nounroll
        for (int k = 0; k < in_vectors; k += 8) {
% for column in range(3):
            const float8 x${column} = ${lib.memory.load("float", N, f"from[4 * row + {column}] + k")};
            const float8 w${column} = ${lib.memory.load("float", N, f"w + (3 * row + {column}) * depth + k")};
            sums[${column}] = ${fn.simd.multiply_add(Lanes(8))}(sums[${column}], x${column}, w${column});
% endfor
        }
    float sum = ${fn.simd.add_lanes("float")}(sums[0] + sums[1] + sums[2]);
    if (in_vectors == depth) return sum;
    #pragma nounroll
    for (int tap = 0; tap < 9; tap++)
        #pragma clang loop vectorize(disable) interleave(disable) unroll(disable)
        for (int k = in_vectors; k < depth && sum == sum; k++) sum += from[tap + tap / 3][k] * w[tap * depth + k];
    return sum;
}
</%def>

## Replaces the doubtful among a patch's `sums`, which are [pixel][lane], for `count` filters.
<%def name="mend(name)">
static __attribute__((noinline)) void ${name}(
    float *sums, const int lanes, const int count, const int *output_at, const float norm,
    __global const float *gains, __global const float *const *from, __global const float *weights, const int depth)
{
    #pragma nounroll
    for (int pixel = 0; pixel < 4; pixel++, sums += lanes) {
        if (output_at[pixel] < 0) continue;
        #pragma nounroll
        for (int lane = 0; lane < count; lane++) {
            const float magnitude = as_float(as_int(sums[lane]) & INT_MAX);
            if (${lib["convolution/winograd_guard"].doubts("magnitude", "norm * gains[lane]")})
                sums[lane] = ${fn["convolution/winograd_guard"].direct_sum()}(
                    from + pixel / 2 * 4 + pixel % 2, weights + lane * 9 * depth, depth, !(norm <= FLT_MAX));
        }
    }
}
</%def>
