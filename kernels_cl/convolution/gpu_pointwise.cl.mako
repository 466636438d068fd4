## A tile of neighbouring pixels by filters for each work-item, straight from global memory, for a 1 by 1 window.
## Neighbouring work-items take neighbouring filters of the same pixels. The last tile overlaps the one before it.
## A step keeps all its inputs in registers while the weights pass; or if it `holds_weights`, the other way round.
<%
    direct, tile = lib["convolution/gpu_direct"], lib["convolution/gpu_tile"]
    after, X, pixels = lib.memory.after, ctype(scheme.x), range(shape.pixels)
    block_turns = scheme.block_size // scheme.step // unrolled
    # That spares a crowded tile one register, and a short turn an instruction.
    counts_down = block_turns == 1 if block_turns else holds_weights or scheme.sums_x
%>\
${direct.find_tile(shape, is_grouped, unrolled)}
const int out_pixel = ${f"min(tile * {shape.pixels}, last_tile)" if shape.pixels > 1 else "tile"}, phase = 0;
x = ${after(X, "x", f"out_pixel * channels + group * depth + first_turn * {unrolled * scheme.step}")};
${direct.find_weights(scheme, f"first_turn * {unrolled}")}
% if scheme.block_size:
scales = ${tile.scales_at(scheme, "column", f"first_turn * {unrolled}")};
% endif
% if "row_scales" in dtypes:
row_scales = ${tile.row_scales_at(scheme, "out_pixel", f"first_turn * {unrolled}")};
% endif

${direct.declare_sums(scheme, shape, grain)}
int ${"turns = end_turn - first_turn" if counts_down else "turn = first_turn"};
% if target.traces_pointers:
__global const ${X} *const first_x = x;
__global const ${ctype(scheme.weights)} *const first_weights = weights;
% endif
do {
% if scheme.block_size:
    const float4 scale0 = ${lib.memory.load("float", Lanes(4), "scales", aligned=True)};
% endif
% if block_turns > 1:
    const int block_end = min((int)((uint)turn / ${block_turns} + 1) * ${block_turns}, end_turn);
    do {
% endif
% if target.traces_pointers:
<% steps = f"({'end_turn - turns' if counts_down else 'turn'} - first_turn) * {unrolled}" %>\
    x = ${after(X, "first_x", f"{steps} * {scheme.step}")};
    weights = first_weights;
    ${direct.skip_weights(scheme, f"{steps} * {scheme.loads}")}
% endif
    ${tile.begin_turn(scheme, shape)}
% for _ in range(unrolled):
    {
    % if holds_weights:
        ${direct.load_weights(scheme)}
    % endif
    % for p in pixels:
        % if "next_step" in dtypes:
        ${direct.load_operand(scheme, f"input{p}", "x")}
        x = ${lib.memory.stepped(X, "x", "next_step" if loop.last else "next_pixel", None)};
        % else:
        ${"source = " + after(X, "source", "channels") if p else f"__global const {X} *source = x"};
        ${direct.load_operand(scheme, f"input{p}", "source")}
        % endif
        % if holds_weights:
        ${direct.multiply(scheme, [f"input{p}"], p)}
        % endif
    % endfor
    % if not holds_weights:
        ${direct.multiply_step(scheme, [f"input{p}" for p in pixels])}
    % endif
    % if "next_step" not in dtypes:
        x = ${after(X, "x", scheme.step)};
    % endif
    }
% endfor
    ${tile.end_turn(scheme, shape, "row_scales", pixels)}
% if block_turns > 1:
    } while (++turn < block_end);
% endif
% if block_turns:
    ${tile.skip_scales(scheme)}
% endif
} while (${"--turns" if counts_down else "turn < end_turn" if block_turns > 1 else "++turn < end_turn"});
${direct.finish_row(scheme, shape, grain, formula, "pitch")}
