## Words of signed weights: four bytes in order, or eight nibbles. Of those, the low half holds weights 0, 2, 4 and 6,
## and the high half the others.
<%!
    def lowest_bit(k, bits=4):
        return k // 2 * 4 + k % 2 * 16 if bits == 4 else 8 * k
%>

## Weight `k` of the uint `word`, as an int.
<%def name="weight(word, k, bits, N='')">(as_int${N}(${word} << ${32 - bits - lowest_bit(k, bits)}) >> ${32 - bits})</%def>

## The bits that the integer `x` sets in a word of nibbles, as its weight `k`.
<%def name="placed(x, k)">((uint)(${x} & 15) << ${lowest_bit(k)})</%def>
