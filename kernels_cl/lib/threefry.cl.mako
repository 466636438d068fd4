## Threefry 2x32-20, the counter-based generator of Salmon and others.

## The two random words that belong to `counter`.
<%def name="block(name)">
INLINE uint2 ${name}(const uint2 counter, const uint2 key)
{
    const uint key0 = key.x, key1 = key.y, key2 = key.x ^ key.y ^ 0x1BD11BDAU;
    uint2 words = counter + key;
% for turn in range(1, 6):
    % for bits in (13, 15, 26, 6) if turn % 2 else (17, 29, 16, 24):
    words.x += words.y;
    words.y = (words.y << ${bits} | words.y >> ${32 - bits}) ^ words.x;
    % endfor
    words += (uint2)(key${turn % 3}, key${(turn + 1) % 3} + ${turn});
% endfor
    return words;
}
</%def>
