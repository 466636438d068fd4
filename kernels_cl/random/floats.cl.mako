## Four numbers for each work-item. The low 23 bits of each random word are the fraction of a uniform one.
const int block = first + item;
float4 numbers = as_float4((${fn["random/draws"].block_at()}(generator, block) & 0x7fffffU) | 0x3f800000U) - 1.0f;
% if is_normal:
// The transform of Box and Muller, with the reference's least argument of the logarithm.
const float2 radius = sqrt(-2.0f * log(fmax(numbers.even, 1e-7f))), angle = 2.0f * M_PI_F * numbers.odd;
numbers.even = radius * sin(angle);
numbers.odd = radius * cos(angle);
% endif
y += 4 * block;
const int left = size - 4 * block;
y[0] = numbers.x;
if (left > 1) y[1] = numbers.y;
if (left > 2) y[2] = numbers.z;
if (left > 3) y[3] = numbers.w;
