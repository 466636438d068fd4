## Merges a row's results from the parts of its keys. Each part has its sums, then its peak and its total.
<% shared, N = lib["attention/rows"], Lanes(8) %>\
__global const float *const own = found + item * parts * (width + 2);
${shared.locate("start", "y", "item")}
float peak = -FLT_MAX;
#pragma clang loop vectorize(disable) unroll(disable)
for (int part = 0; part < parts; part++) peak = own[part * (width + 2) + width] > peak ? own[part * (width + 2) + width] : peak;
#pragma nounroll
for (int at = 0; at < width; at += 8) {
    float8 mixed = 0.0f, total = 0.0f;
    #pragma nounroll
    for (__global const float *part = own; part < own + parts * (width + 2); part += width + 2) {
        const float8 kept = ${fn.curves.decay(N)}((float8)((part[width] - peak) * beta));
        mixed += kept * ${lib.memory.load("float", N, "part + at")};
        total += kept * part[width + 1];
    }
    ${lib.memory.store("float", N, "y + start + at", shared.normalized(N, "mixed", "total", zeroes_undefined))}
}
