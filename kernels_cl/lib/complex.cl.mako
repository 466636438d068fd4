## Complex numbers as float2.

<%def name="times(name)">
INLINE float2 ${name}(const float2 a, const float2 b)
{
    return (float2)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}
</%def>
