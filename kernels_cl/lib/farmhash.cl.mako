## FarmHash's Fingerprint64 of a key that is the four bytes of `seed`, and then `length - 4` bytes of `tail`.
<%!
    K0, K1, K2 = "0xc3a5c85c97cb3127UL", "0xb492b66fbe98f273UL", "0x9ae16a3b2f90404fUL"
%>

## `count` of the key's bytes from `at` on, the first lowest.
<%def name="bytes_at(name, count)">
INLINE ulong ${name}(const uint seed, __global const uchar *tail, const int at)
{
    ulong word = 0;
    for (int k = at + ${count - 1}; k >= at; k--) word = word << 8 | (k < 4 ? seed >> 8 * k & 255 : tail[k - 4]);
    return word;
}
</%def>

<%def name="word(at, count=8)">${fn.farmhash.bytes_at(count)}(seed, tail, ${at})</%def>

## Rotated to the right.
<%def name="turned(name)">
INLINE ulong ${name}(const ulong x, const int bits) { return x >> bits | x << (64 - bits); }
</%def>

<%def name="folded(name)">
INLINE ulong ${name}(const ulong x) { return x ^ x >> 47; }
</%def>

<%def name="mixed(name)">
<% folded = fn.farmhash.folded() %>\
INLINE ulong ${name}(const ulong a, const ulong b, const ulong factor)
{
    return ${folded}((${folded}((a ^ b) * factor) ^ b) * factor) * factor;
}
</%def>

## For keys of 4 to 16 bytes.
<%def name="of_short(name)">
<% word, turned, mixed = lib.farmhash.word, fn.farmhash.turned(), fn.farmhash.mixed() %>\
INLINE ulong ${name}(const uint seed, __global const uchar *tail, const int length)
{
    const ulong factor = ${K2} + 2 * length;
    if (length < 8) return ${mixed}(length + 8UL * seed, ${word("length - 4", 4)}, factor);
    const ulong head = ${word(0)} + ${K2}, foot = ${word("length - 8")};
    return ${mixed}(${turned}(foot, 37) * factor + head, (${turned}(head, 25) + foot) * factor, factor);
}
</%def>

## For keys of 17 to 64 bytes: one round on four words, and past 32 bytes another.
<%def name="of_medium(name)">
<% word, turned, mixed = lib.farmhash.word, fn.farmhash.turned(), fn.farmhash.mixed() %>\
INLINE ulong ${name}(const uint seed, __global const uchar *tail, const int length)
{
    const ulong factor = ${K2} + 2 * length, head = ${word(0)} * (length > 32 ? ${K2} : ${K1});
    ulong4 words = (ulong4)(head, ${word(8)}, ${word("length - 8")} * factor, ${word("length - 16")} * ${K2});
    for (int pass = 0; ; pass++) {
        const ulong left = ${turned}(words.x + words.y, 43) + ${turned}(words.z, 30) + words.w;
        const ulong right = words.x + ${turned}(words.y + (pass ? head : ${K2}), 18) + words.z;
        const ulong hash = ${mixed}(left, right, factor);
        if (pass || length <= 32) return hash;
        words.lo = (ulong2)(${word(16)} * factor, ${word(24)});
        words.hi = (ulong2)(left + ${word("length - 32")}, hash + ${word("length - 24")}) * factor;
    }
}
</%def>

## What the pair `state` becomes with the 32 bytes from `at` on.
<%def name="absorbed(name)">
<% word, turned = lib.farmhash.word, fn.farmhash.turned() %>\
INLINE ulong2 ${name}(const uint seed, __global const uchar *tail, const int at, const ulong2 state)
{
    const ulong opening = state.x + ${word("at")}, last = ${word("at + 24")};
    const ulong sum = opening + ${word("at + 8")} + ${word("at + 16")};
    return (ulong2)(sum + last, ${turned}(state.y + opening + last, 21) + ${turned}(sum, 44) + opening);
}
</%def>

## For longer keys, in chunks of 64 bytes. The last chunk ends with the key, and has factors of its own.
<%def name="of_long(name)">
<%
    word, turned, mixed = lib.farmhash.word, fn.farmhash.turned(), fn.farmhash.mixed()
    folded, absorbed = fn.farmhash.folded(), fn.farmhash.absorbed()
%>\
INLINE ulong ${name}(const uint seed, __global const uchar *tail, const int length)
{
    ulong factor = ${K1}, weight = 1;
    ulong a = 81 * ${K2} + ${word(0)}, b = 81 * ${K1} + 113, c = ${folded}(b * ${K2} + 113) * ${K2};
    ulong2 front = 0, back = 0;
    for (int start = 0; start < length; start += 64) {
        const int at = min(start, length - 64);
        if (length - start <= 64) {
            factor += 2 * (c & 255);
            weight = 9;
            back.x += length - start - 1;
            front.x += back.x;
            back.x += front.x;
        }
        const ulong next = ${turned}(a + b + front.x + ${word("at + 8")}, 37) * factor ^ back.y * weight;
        b = ${turned}(b + front.y + ${word("at + 48")}, 42) * factor + front.x * weight + ${word("at + 40")};
        a = ${turned}(c + back.x, 33) * factor;
        c = next;
        front = ${absorbed}(seed, tail, at, (ulong2)(front.y * factor, c + back.x));
        back = ${absorbed}(seed, tail, at + 32, (ulong2)(a + back.y, b + ${word("at + 16")}));
    }
    const ulong left = ${mixed}(front.x, back.x, factor) + ${folded}(b) * ${K0} + c;
    return ${mixed}(left, ${mixed}(front.y, back.y, factor) + a, factor);
}
</%def>
