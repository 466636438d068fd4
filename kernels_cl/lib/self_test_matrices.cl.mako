## One product of matrices in each sub-group, for runtime/opencl/self_test.py.
const uint a = words[item], b = factors[item];
const int4 sums = ${fn.dot.matrices()}((uint4)(a, a ^ b, b, a + b), (uint2)(b, a), (int4)(0));
results[item] = sums.s0 + 3 * sums.s1 + 5 * sums.s2 + 7 * sums.s3;
