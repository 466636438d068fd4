## The tile of gpu_pointwise, for any window or for the phases of a transposed convolution.
## A tile's pixels lie in one row, whose last tile overlaps the one before it.
<%
    place, tile = lib["convolution/gpu_geometry"], lib["convolution/gpu_tile"]
    direct, X, pixels = lib["convolution/gpu_direct"], ctype(scheme.x), shape.pixels

    def inputs(tap):
        return [f"input{walk.distance(p, tap)}" for p in range(pixels)]
%>\
${direct.find_tile(shape, is_grouped, unrolled)}
${lib.index.split("tile", "tiles", "line", "tile_x")}
${lib.index.split("line", "grid_y", "layer", "tile_y")}
% if geometry == "transposed":
${lib.index.split("layer", "batch", "phase", "image")}
% else:
const int phase = 0, image = layer;
% endif
${place.enter_phase(geometry)}
const int at_x = min(tile_x * ${pixels}, phase_width - ${pixels});
% if geometry == "transposed":
// A phase that is a row short repeats its last. After a return here, Mesa would copy the sums in every turn.
const int at_y = tile_y - (tile_y * spread_y + offset_y >= out_height);
% else:
const int at_y = tile_y;
% endif
${place.locate()}
const int origin = image * height * width * channels + group * depth;
${direct.find_weights(scheme, f"first_visit * steps + first_turn * {unrolled}")}

${direct.declare_sums(scheme, shape, grain)}
${lib.walk.begin(walk)}
% if is_shallow:
    ${tile.begin_turn(scheme, shape)}
    % for tap in range(walk.taps):
        % for distance in walk.first_reached_by(tap):
    ${lib.walk.source(walk, distance)}
    ${direct.load_operand(scheme, f"input{distance}", f"source{distance}")}
        % endfor
    ${direct.multiply_step(scheme, inputs(tap))}
    % endfor
    ${tile.end_turn(scheme, shape)}
% else:
    % for distance in walk.distances:
    ${lib.walk.source(walk, distance)}
    % endfor
    int k = first_turn * ${unrolled * scheme.step};
    do {
        ${tile.begin_turn(scheme, shape)}
    % for _ in range(unrolled):
        {
        % for distance in walk.distances:
            ${direct.load_operand(scheme, f"input{distance}", lib.memory.after(X, f"source{distance}", "k"))}
        % endfor
            ${direct.multiply_step(scheme, inputs(0))}
            k += ${scheme.step};
        }
    % endfor
        ${tile.end_turn(scheme, shape)}
    } while (k < end_turn * ${unrolled * scheme.step});
    % if shape.slices > 1:
    ${direct.skip_weights(scheme, f"(steps - (end_turn - first_turn) * {unrolled}) * {scheme.loads}")}
    % endif
% endif
${lib.walk.end(walk)}
${direct.finish_row(scheme, shape, grain, formula, "spread_x * pitch")}
