## What the two transforms of a GPU's Winograd form share.

## Declares a patch's `image`, and the place of its first output.
<%def name="locate(patch)">
${lib.index.split(patch, "grid_width", "grid_row", "grid_x")}
${lib.index.split("grid_row", "grid_height", "image", "grid_y")}
const int out_y = first_rows[grid_y], out_x = first_columns[grid_x];
</%def>

## One output's direct sum, over every `stride`th quad of the depth from `start` on. A whole one is in the
## reference's order, which decides the result where a sum may overflow.
<%def name="direct_sum(name)">
INLINE float ${name}(
    __global const float *x, __global const float *weights, const int image, const int top, const int left,
    const int height, const int width, const int dilation_y, const int dilation_x, const int depth,
    const int start, const int stride)
{
    float sum = 0.0f;
    #pragma nounroll
    for (int tap = 0; tap < 9; tap++) {
        const uint in_y = top + tap / 3 * dilation_y, in_x = left + tap % 3 * dilation_x;
        if (in_y >= (uint)height || in_x >= (uint)width) continue;
        const int pixel = ((image * height + in_y) * width + in_x) * depth;
        for (int k = 4 * start; k < depth; k += 4 * stride) {
<% a, b = (lib.memory.load("float", Lanes(4), lib.memory.after("float", *it), aligned=True) for it in (("x", "pixel + k"), ("weights", "tap * depth + k"))) %>\
            const float4 terms = ${a} * ${b};
            sum = sum + terms.x + terms.y + terms.z + terms.w;
        }
    }
    return sum;
}
</%def>
