## One channel of one bin. A sample more than a pixel outside the image counts as 0.
<%def name="quotient(a, b)">${fn.rounding.quotient(Lanes(1))}(${a} / (float)${b}, ${a}, (float)${b})</%def>
## The samples along one axis. Only those from `<axis>_from` to `<axis>_to` may be near the image.
<%def name="spread(axis, corner, bins, bin, length)">
const float ${axis}_corner = boxes[4 * box + ${corner}] * scale${" - 0.5f" * is_centered};
const float ${axis}_reach = (boxes[4 * box + ${corner + 2}] * scale${" - 0.5f" * is_centered}) - ${axis}_corner;
const float ${axis}_span = ${f"{axis}_reach" if is_centered else f"fmax({axis}_reach, 1.0f)"};
const float ${axis}_bin = ${quotient(f"{axis}_span", bins)}, ${axis}_start = ${axis}_corner + ${bin} * ${axis}_bin;
const int ${axis}_count = samples ? samples : (int)fmin(fmax(ceil(${axis}_bin), 0.0f), 0x1p30f);
## Where the bin decides their number, they are over half a pixel apart, unless there is only one.
const float ${axis}_skipped = samples ? 0.0f : (-1.0f - ${axis}_start) / ${axis}_bin * ${axis}_count - 2.0f;
const int ${axis}_from = (int)fmin(fmax(${axis}_skipped, 0.0f), 0x1p30f);
const int ${axis}_to = samples ? samples : min(${axis}_count, ${axis}_from + 2 * ${length} + 8);
</%def>
<%def name="locate(axis, index, length)">
const float ${axis}_along = (${index} + 0.5f) * ${axis}_bin;
const float ${axis}_at = ${axis}_start + ${quotient(f"{axis}_along", f"{axis}_count")};
if (${axis}_at > ${length} && !samples) break;
if (!(${axis}_at >= -1.0f && ${axis}_at <= ${length})) continue;
const float ${axis}_within = fmin(fmax(${axis}_at, 0.0f), ${length} - 1.0f);
const int ${axis}_low = (int)${axis}_within, ${axis}_high = min(${axis}_low + 1, ${length} - 1);
const float ${axis}_share = ${axis}_within - ${axis}_low;
</%def>
const int at = first + item, channel = at % channels, bin = at / channels;
const int column = bin % columns, row = bin / columns % rows, box = bin / columns / rows;
const long image = images[box];
float result = ${"-INFINITY" if takes_greatest else "0.0f"};
int taken = 0;
${spread("down", 1, "rows", "row", "height")}
${spread("across", 0, "columns", "column", "width")}
if (image < 0 || image >= batch) {
    ${lib.fault.report("fault", "image")}
} else {
    __global const float *plane = x + (int)image * height * width * channels + channel;
    for (int i = down_from; i < down_to; i++) {
        ${locate("down", "i", "height")}
        for (int j = across_from; j < across_to; j++) {
            ${locate("across", "j", "width")}
<% shares = {"low": "(1.0f - {}_share)", "high": "{}_share"} %>\
% for vertical in shares:
    % for level in shares:
            const float ${vertical}_${level} = ${shares[vertical].format("down")} * ${shares[level].format("across")}
                * plane[(down_${vertical} * width + across_${level}) * channels];
    % endfor
% endfor
% if takes_greatest:
            result = fmax(result, fmax(fmax(low_low, low_high), fmax(high_low, high_high)));
% else:
            result += low_low + low_high + high_low + high_high;
% endif
            taken++;
        }
    }
}
const float count = fmax((float)down_count * across_count, 1.0f);
y[at] = ${"taken < count ? fmax(result, 0.0f) : result" if takes_greatest else "result / count"};
