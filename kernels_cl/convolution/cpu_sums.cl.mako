## The parts of the CPU convolution that layers share: those with one tile their sums, and those with one epilogue
## their finish. A model has many more pairs of the two, and each would be compiled anew.

## Halves add up so many products, and then go into floats. That costs a sixth more than the products alone.
<%!
    STEPS_IN_HALVES = 24

    def declared(operands, ctype):
        return [f"__global const {ctype(dtype)} *{it}" if is_pointer else f"const {ctype(dtype)} {it}" for it, dtype, is_pointer in operands]
%>

## Fills `sums` for `rows` pixels and one tile of filters. It runs on to a whole tile of pixels.
## With an `epilogue`, which is a formula, its parameters and the type of `y`, a tile that has all its filters is finished
## from the registers instead. Its stores then drain while the next is summed.
<%def name="sum_rows(name, tile, space, in_place, has_stored_zero, prefetches, epilogue)">
<%
    R, V, tiling = range(tile.rows), range(tile.vectors), lib["convolution/cpu_tile"]
    W, N, sums_halves = tiling.word(tile), Lanes(tile.lanes), tile.has_float_pairs and tile.float_form == "half"
    parameters = [f"{W}{N} (*restrict sums)[{tile.vectors}]", "const int rows", f"__global const {W} *weights"]
    if in_place:
        parameters += [f"__global const float *{space} *sources", "const int pixels", "const int taps"]
    else:
        parameters += [f"{space} const void *staged"]
    parameters += ["const int steps"] + ["__global const int *corrections"] * (tile.pack == 4)
    parameters += ["const short stored_zero"] * has_stored_zero
    parameters += ["__global const uchar **fetched", "const ptrdiff_t ahead_step"] * prefetches
    if epilogue:
        formula, operands, y_dtype = epilogue
        parameters += ["const bool is_whole", "const int filter", "ptrdiff_t first_at", "const ptrdiff_t pitch"]
        parameters += [f"__global {ctype(y_dtype)} *y", *declared(operands, ctype)]
%>\
static __attribute__((noinline)) void ${name}(${", ".join(parameters)})
{
% if prefetches:
    __global const uchar *ahead = *fetched;
% endif
    #pragma nounroll
    for (int first_row = 0; first_row < rows; first_row += ${tile.rows}, sums += ${tile.rows}) {
        const int own_rows = rows - first_row;
        __global const ${W} *w = weights;
% for v in V:
<% start = lib.memory.load("int", N, f"corrections + {N * v}") if tile.pack == 4 else 0 %>\
        ${W}${N} ${", ".join(f"sum{r}_{v} = {start}" for r in R)};
% endfor
% if in_place:
        for (int tap = 0; tap < taps; tap++) {
    % for r in R:
            __global const float *a${r} = sources[tap * pixels + first_row + ${r}];
    % endfor
            ${tiling.multiply(tile, "steps", "__global", prefetches)}
        }
% elif sums_halves:
        ${" ".join(f"sums[{r}][{v}] = 0.0f;" for r in R for v in V)}
        for (int done = 0; done < steps; done += ${STEPS_IN_HALVES}) {
            const int own_steps = steps - done < ${STEPS_IN_HALVES} ? steps - done : ${STEPS_IN_HALVES};
            ${tiling.staged_rows(tile, space, "first_row * steps + done")}
            ${tiling.multiply(tile, "own_steps", space, prefetches)}
            ${" ".join(f"sums[{r}][{v}] += {fn.float_pairs.totals(N)}(sum{r}_{v}); sum{r}_{v} = 0.0f;" for r in R for v in V)}
        }
% else:
        ${tiling.staged_rows(tile, space, "first_row * steps")}
        ${tiling.multiply(tile, "steps", space, prefetches, has_stored_zero)}
% endif
% if epilogue:
        if (is_whole) {
    % for first in range(0, tile.width, 16):
<% L = Lanes(min(tile.width - first, 16)) %>\
            {
                ${lib.formula.per_channel(formula, L, f"filter + {first}")}
        % for r in R:
<% results = ", ".join(f"sum{r}_{v}" for v in range(first // N, (first + L) // N)) %>\
                if (${r} < own_rows) ${lib.formula.store(formula, L, f"first_at + {r} * pitch + {first}", f"({W}{L})({results})")}
        % endfor
            }
    % endfor
            first_at += ${tile.rows} * pitch;
            continue;
        }
% endif
% for r in () if sums_halves else R:
        ${" ".join(f"sums[{r}][{v}] = sum{r}_{v};" for v in V)}
% endfor
    }
% if prefetches:
    *fetched = ahead;
% endif
}
</%def>

## For each pixel, the weights' zero point times the sum of its `terms` staged bytes less `zero`. It may wrap.
<%def name="pixel_terms(name, space)">
<% N = Lanes(8) %>\
static __attribute__((noinline)) void ${name}(
    uint *results, ${space} const uchar *row, const int pixels, const int steps, const int terms, const uint zero,
    const int weights_zero)
{
    const int last = terms & -32;
    const char16 places = (char16)(${", ".join(map(str, range(16)))}), rest = (char16)(terms - last);
    const int8 last_ones = (int8)(as_int4(places < rest), as_int4(places + (char16)16 < rest)) & 0x01010101;
    #pragma nounroll
    for (int pixel = 0; pixel < pixels; pixel++, row += 4 * steps) {
        int8 sums = ${fn.simd.dot_quads(N)}(0, ${lib.memory.load("int", N, "row + last", space=space)}, last_ones);
        #pragma nounroll
        for (int at = 0; at < last; at += 32)
            sums = ${fn.simd.dot_quads(N)}(sums, ${lib.memory.load("int", N, "row + at", space=space)}, 0x01010101);
        results[pixel] = (${fn.simd.add_lanes("int")}(sums) - terms * zero) * weights_zero;
    }
}
</%def>

## Stores the epilogue of `count` filters' sums, for `rows` pixels. `operands` are the formula's `parameters`.
## Interleaving two rows' steps is no faster.
<%def name="finish_rows(name, formula, operands, y_dtype, W, count, transposed, has_weights_zero)">
<%
    N = Lanes(16 if count > 8 else 8)
    parameters = [f"const {W} *sums", "const int width", "const int rows", "const int filter"]
    parameters += ["const int *output_at"] if transposed else ["const int first_pixel", "const int pitch"]
    parameters += ["const uint *pixel_terms"] * has_weights_zero + [f"__global {ctype(y_dtype)} *y"]
    parameters += declared(operands, ctype)
    result = lib.memory.load(W, N, "sums", space="__private")
    if has_weights_zero:
        result = f"as_int{N}(as_uint{N}({result}) - pixel_terms[row])"
%>\
static __attribute__((noinline)) void ${name}(${", ".join(parameters)})
{
    ${lib.formula.per_channel(formula, N, "filter", count)}
    #pragma nounroll
    for (int row = 0; row < rows; row++, sums += width) {
        const int at = ${"output_at[row]" if transposed else "(first_pixel + row) * pitch"} + filter;
        ${lib.formula.store(formula, N, "at", result, count)}
    }
}
</%def>
