## For one seed, adds the weighted fingerprints of rows `start` to `stop` to its score, in float64 and in order.
<% fingerprint = getattr(fn.farmhash, f"of_{keys}")() %>\
const uint seed = as_uint(seeds[first + item]);
ulong score = start ? scores[first + item] : 0;
for (int row = start; row < stop; row++) {
    ulong term = ${fn.binary64_casts.of_integer(True)}(as_long(${fingerprint}(seed, x + row * width, width + 4)));
% if "weights" in dtypes:
    term = ${fn.doubles.multiply()}(term, ${fn.binary64_casts.widened()}(weights[row]));
% endif
    score = ${fn.doubles.add()}(score, term);
}
scores[first + item] = score;
