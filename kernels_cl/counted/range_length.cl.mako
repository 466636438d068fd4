const float span = *limit - *start, step = *delta;
const float steps = ${lib["primitives/floats"].settle_quotient(Lanes(1), "(span / step)", "span", "step")};
const bool is_valid = step != 0.0f && steps >= 0.0f;
if (!is_valid) ${lib.fault.report("fault", "0")}
% if is_precise:
// What the span lost in rounding, unless a double would lose it too; and what whole steps leave of the span.
const float of_start = span - *limit, lost = (*limit - (span - of_start)) - (*start + of_start);
const float whole = rint(steps);
const float left = fma(-whole, step, span) + (fabs(lost) > 0x1p-53f * fabs(span) ? lost : 0.0f);
const int more = fabs(left) < fabs(step) ? (left != 0.0f && (left > 0.0f) == (step > 0.0f)) : convert_int_sat(ceil(left / step));
*y = is_valid ? add_sat(convert_int_sat(whole), more) : 0;
% else:
*y = is_valid ? convert_int_sat(ceil(steps)) : 0;
% endif
