## Merges one vector of a row's results from the parts of its keys. Each part has its sums, then its peak and total.
<% shared, vectors = lib["attention/rows"], width // 4 %>\
const int row = item / ${vectors}, vector = item % ${vectors};
__global const float4 *const own = (__global const float4 *)found + row * parts * ${vectors + 1};
float peak = -FLT_MAX, total = 0.0f;
#pragma unroll 4
for (int part = 0; part < parts; part++) peak = fmax(peak, own[part * ${vectors + 1} + ${vectors}].x);
float4 mixed = 0.0f;
#pragma unroll 4
for (int part = 0; part < parts; part++) {
    const float4 facts = own[part * ${vectors + 1} + ${vectors}];
    const float kept = ${shared.decay("facts.x - peak")};
    mixed = mad((float4)(kept), own[part * ${vectors + 1} + vector], mixed);
    total = mad(kept, facts.y, total);
}
${shared.locate("start", "y", "row")}
${shared.store("start", "vector", shared.normalized(Lanes(4), "mixed", "total", zeroes_undefined), width, has_aligned_result)}
