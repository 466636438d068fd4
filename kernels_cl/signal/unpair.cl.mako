## The spectrum of a real row, from that of its even elements plus i times its odd ones.
const int row = item / (pairs + 1), k = item - row * (pairs + 1);
const float2 a = as_float2(x[row * pairs + (k & (pairs - 1))]) * 0.5f;
const float2 b = as_float2(x[row * pairs + (-k & (pairs - 1))]) * 0.5f;
const float2 even = (float2)(a.x + b.x, a.y - b.y), odd = (float2)(a.y + b.y, b.x - a.x);
y[item] = as_ulong(even + ${fn.complex.times()}(odd, as_float2(roots[k])));
