## A work-item for each sample: the first class whose running sum exceeds a uniform share of the row's total.
## If no class has weight, that is one past the last, as in the reference.
<%def name="count_up_to(name)">
INLINE int ${name}(__global const ulong *ascending, int high, const ulong bound)
{
    int low = 0;
    while (low < high) {
        const int middle = (low + high) / 2;
        if (ascending[middle] <= bound) low = middle + 1;
        else high = middle;
    }
    return low;
}
</%def>
<% search = fn["random/classes"].count_up_to() %>\
const int sample = first + item, row = sample / samples;
const uint4 block = ${fn["random/draws"].block_at()}(generator, sample / 2);
const uint2 words = sample % 2 ? block.hi : block.lo;
// The share has the 52 bits of a double's fraction.
const ulong wanted = mul_hi(((ulong)words.x << 32 | words.y) << 12, totals[row]);
across_spans += row * spans;
const int passed = ${search}(across_spans, spans - 1, wanted), start = passed * span;
const ulong rest = wanted - (passed ? across_spans[passed - 1] : 0UL);
y[sample] = start + ${search}(within_spans + row * classes + start, min(span, classes - start), rest);
