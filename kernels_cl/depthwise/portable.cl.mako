## One output for each work-item.
const int at = first + item, filter = at % filters;
${lib.window.locate("at / filters")}
${ctype(accumulator)} sum = 0;
for (int tap_y = 0; tap_y < taps_y; tap_y++) {
    const int in_y = out_y * stride_y + tap_y * dilation_y - pad_y;
    for (int tap_x = 0; tap_x < taps_x; tap_x++) {
        const int in_x = out_x * stride_x + tap_x * dilation_x - pad_x;
        if (in_y < 0 || in_y >= height || in_x < 0 || in_x >= width) continue;
        const int pixel = ((image * height + in_y) * width + in_x) * filters;
        const int tap = (tap_y * taps_x + tap_x) * filters;
        sum += ${lib.window.product(accumulator, "x[pixel + filter]", "weights[tap + filter]")};
    }
}
${lib.formula.finish(formula, Lanes(1), "at", "filter", "sum")}
