## Philox 4x32-10, the counter-based generator of Salmon and others. The lowest word of a counter is `x`.

## The four random words that belong to `counter`.
<%def name="block(name)">
INLINE uint4 ${name}(uint4 counter, uint2 key)
{
    for (int turn = 0; turn < 10; turn++) {
        const ulong first = counter.x * 0xD2511F53UL, second = counter.z * 0xCD9E8D57UL;
        counter = (uint4)(
            (uint)(second >> 32) ^ counter.y ^ key.x, (uint)second, (uint)(first >> 32) ^ counter.w ^ key.y, (uint)first);
        key += (uint2)(0x9E3779B9U, 0xBB67AE85U);
    }
    return counter;
}
</%def>

## The counter that comes `blocks` later.
<%def name="advanced(name)">
INLINE uint4 ${name}(const uint4 counter, const ulong blocks)
{
    const ulong low = ((ulong)counter.y << 32 | counter.x) + blocks;
    const ulong high = ((ulong)counter.w << 32 | counter.z) + (low < blocks);
    return (uint4)((uint)low, (uint)(low >> 32), (uint)high, (uint)(high >> 32));
}
</%def>
