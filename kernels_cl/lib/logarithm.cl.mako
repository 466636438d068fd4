## The reference's natural logarithm of z * 2^extra, from 19 fractional bits to 26. z is at least about one.
<%def name="of_sum(name)">
<%
    one = Lanes(1)
    times = fn.fixedpoint.saturating_rounding_doubling_high_mul(one)
    raised, lowered = fn.fixedpoint.saturating_shift_left(one), fn.fixedpoint.rounding_divide_by_pot(one)
%>
static int ${name}(const int z, const int extra)
{
    const int root_half = 1518500250, fourth_root_half = 1805811301, log_2 = 1488522236, quarter = 1 << 23;
    // z = r * 2^power, with r as near as half steps of the power bring it to the fourth root of a half.
    const int room_a = clz(z), room_b = clz(${times}(z, root_half)) - 1;
    const int r = min(${raised}(${times}(${raised}(z, room_a - 1), root_half), 1), ${raised}(z, room_b));
    const int power = max((12 + extra - room_a) * (1 << 25) + quarter, (12 + extra - room_b) * (1 << 25) - quarter);
    // A rational function of the distance from that root.
    const int middle = ((uint)r + (uint)fourth_root_half + 1u) >> 1;
    const int q = 2 * (r - fourth_root_half), square = ${times}(q, q);
    const int numerator = ${times}(q, r) + ${times}(${times}(q, square), 117049297);
    const int excess = ${times}(middle, 1057819769 + q + ${times}(127690142, square)) + ${times}(638450708, q);
    const int fraction = ${times}(${lowered}(numerator, 6), ${fn.integers.one_over_one_plus(one)}(excess));
    return ${raised}(${times}(power, log_2) + fraction, 1);
}
</%def>
