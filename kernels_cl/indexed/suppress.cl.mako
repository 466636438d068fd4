## Greedy suppression of overlapping boxes, in one work-item. A candidate is its score's bits, its index, and how
## many chosen boxes it has been held against.
<%def name="is_lower(name, prefers_first)">
INLINE bool ${name}(const int4 a, const int4 b)
{
    return as_float(a.x) < as_float(b.x)${" || (a.x == b.x && a.y > b.y)" if prefers_first else ""};
}
</%def>\
<%def name="rise(name, is_lower)">
INLINE void ${name}(__global int4 *heap, int hole, const int4 candidate)
{
    for (; hole > 0 && ${is_lower}(heap[(hole - 1) / 2], candidate); hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = candidate;
}
</%def>\
<%def name="overlap(name)">
INLINE float ${name}(const float4 a, const float4 b)
{
    const float2 a_low = fmin(a.lo, a.hi), a_high = fmax(a.lo, a.hi);
    const float2 b_low = fmin(b.lo, b.hi), b_high = fmax(b.lo, b.hi);
    const float2 a_sides = a_high - a_low, b_sides = b_high - b_low;
    const float2 sides = fmax(fmin(a_high, b_high) - fmax(a_low, b_low), 0.0f);
    const float a_area = a_sides.x * a_sides.y, b_area = b_sides.x * b_sides.y, both = sides.x * sides.y;
    const float either = a_area + b_area - both;
    if (a_area <= 0.0f || b_area <= 0.0f) return 0.0f;
    return ${lib["primitives/floats"].settle_quotient(Lanes(1), "(both / either)", "both", "either")};
}
</%def>\
<%
    is_lower, is_soft = fn["indexed/suppress"].is_lower(prefers_first), "sigma" in dtypes
    rise, overlap = fn["indexed/suppress"].rise(is_lower), fn["indexed/suppress"].overlap()
%>\
__global int4 *const queue = (__global int4 *)heap;
const float least = *score_threshold, softness = ${"*sigma" if is_soft else "0.0f"};
% if is_soft:
if (softness < 0.0f) ${lib.fault.report("fault", "0")}
% endif
__global const float4 *const corners = (__global const float4 *)boxes;
const int4 before = first_step ? *(__global int4 *)progress : (int4)(0);
int seen = before.x, waiting = before.y, chosen = before.z, wanted = before.w;
long allowed = end_step < steps ? end_step - first_step : LONG_MAX;
for (; seen < size && allowed > 0; seen++, allowed -= steps_in_heap / 4) {
    // Nearly all of a detector's scores are too low, so they are skipped by the vector.
    if (seen % 16 == 0 && size - seen >= 16) {
        const int16 passes = ${lib.memory.load("float", Lanes(16), "scores + seen", aligned=True)} > least;
        const int4 some = passes.lo.lo | passes.lo.hi | passes.hi.lo | passes.hi.hi;
        if (!(some.x | some.y | some.z | some.w)) {
            seen += 15;
            continue;
        }
    }
    if (scores[seen] > least) ${rise}(queue, waiting++, (int4)(as_int(scores[seen]), seen, 0, 0));
    wanted = waiting < most ? waiting : most;
}
for (; chosen < wanted && waiting && allowed > 0; allowed -= steps_in_heap) {
    const int4 next = queue[0], last = queue[--waiting];
    int hole = 0;
    for (int child = 1; child < waiting; hole = child, child = 2 * child + 1) {
        child += child + 1 < waiting && !${is_lower}(queue[child + 1], queue[child]);
        queue[hole] = queue[child];
    }
    ${rise}(queue, hole, last);

    float score = as_float(next.x);
    bool is_suppressed = false;
    for (int at = chosen - 1; at >= next.z && !is_suppressed && score > least; at--, allowed -= steps_of_overlap) {
% if "classes" in dtypes:
        if (classes[next.y] != classes[indices[at]]) continue;
% endif
        const float share = ${overlap}(corners[next.y], corners[indices[at]]);
        is_suppressed = share >= *iou_threshold;
        if (softness > 0.0f && share > 0.0f) score *= exp(-0.5f / softness * share * share);
    }
    if (is_suppressed) continue;
    ## In LiteRT, even a chosen box waits again, until it is suppressed by itself.
    if (score > least${" && score != as_float(next.x)" * prefers_first}) ${rise}(queue, waiting++, (int4)(as_int(score), next.y, chosen, 0));
    if (score == as_float(next.x)) {
% if is_soft:
        kept_scores[chosen] = score;
% endif
        indices[chosen++] = next.y;
    }
}
*(__global int4 *)progress = (int4)(seen, waiting, chosen, wanted);
*count = chosen;
for (; end_step == steps && chosen < most; chosen++) {
    indices[chosen] = 0;
% if is_soft:
    kept_scores[chosen] = 0.0f;
% endif
}
