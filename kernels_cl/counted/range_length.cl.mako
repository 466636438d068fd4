const float span = *limit - *start, step = *delta;
const float steps = ${lib["primitives/floats"].settle_quotient(Lanes(1), "(span / step)", "span", "step")};
const bool is_valid = step != 0.0f && steps >= 0.0f;
if (!is_valid) ${lib.fault.report("fault", "0")}
*y = is_valid ? convert_int_sat(ceil(steps)) : 0;
