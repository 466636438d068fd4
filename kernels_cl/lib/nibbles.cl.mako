## Words of eight int4 weights. The low half holds weights 0, 2, 4 and 6, and the high half the others.
<%!
    def lowest_bit(k):
        return k // 2 * 4 + k % 2 * 16
%>

## Weight `k` of the uint `word`, as an int.
<%def name="weight(word, k, N='')">(as_int${N}(${word} << ${28 - lowest_bit(k)}) >> 28)</%def>

## The bits that the integer `x` sets in a word, as its weight `k`.
<%def name="placed(x, k)">((uint)(${x} & 15) << ${lowest_bit(k)})</%def>
