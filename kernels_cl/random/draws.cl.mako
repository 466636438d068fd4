## Reading a generator, which holds the four words of its counter and then the two of its key.

<%def name="counter_of(generator)">(uint4)(${generator}[0], ${generator}[1], ${generator}[2], ${generator}[3])</%def>

## The block that lies `index` blocks ahead.
<%def name="block_at(name)">
INLINE uint4 ${name}(__global const uint *generator, const int index)
{
    const uint4 counter = ${fn.philox.advanced()}(${lib["random/draws"].counter_of("generator")}, index);
    return ${fn.philox.block()}(counter, (uint2)(generator[4], generator[5]));
}
</%def>
