## The multiplication of gpu_local's stages by the matrix instruction. See `matrices` in lib/dot.cl.mako.
## A sub-group is 8 rows by 4 columns of work-items, and takes four steps at once: one for each column.

## Declares the work-item's `column` and `row` in its group, and the block of filters that it reads.
<%def name="find_place(shape)">
const int own_quarter = get_local_id(0) % 4, own_eighth = get_local_id(0) / 4 % 8, sub_group = get_local_id(0) / 32;
const int first_column = sub_group % ${shape.columns // 4} * 4;
const int column = first_column + own_quarter, row = sub_group / ${shape.columns // 4} * 8 + own_eighth;
// The instruction gives a work-item two neighbouring columns, which are thereby of its own two blocks.
const int read_block = first_column + own_eighth / 2 + own_eighth % 2 * ${shape.columns};
</%def>

## Adds the four steps from `step` on to the sums, which are of two blocks.
<%def name="multiply(scheme, shape)">
<% tile, blocks = lib["convolution/gpu_tile"], shape.columns * shape.blocks %>
% for p in range(shape.pixels):
const uint4 operand${p} = staged_x[step + own_quarter][row + ${p * shape.rows}];
% endfor
${tile.unpack(scheme, [f"staged_weights[step + own_quarter][read_block + {it * blocks}]" for it in range(scheme.loads)])}
% for word in (0, 2):
    % for p in range(0, shape.pixels, 2):
<% rows = ", ".join(f"operand{pixel}.s{it}" for it in (word, word + 1) for pixel in (p, p + 1)) %>\
        % for lane in (f"s{it}" for it in range(4)):
<% sums = [f"sum{pixel}_{block}.{lane}" for pixel in (p, p + 1) for block in (0, 1)] %>\
{
    const int4 sums = ${fn.dot.matrices()}(
        (uint4)(${rows}), (uint2)(factor${word}.${lane}, factor${word + 1}.${lane}), (int4)(${", ".join(sums)}));
    ${" ".join(f"{name} = sums.s{index};" for index, name in enumerate(sums))}
}
        % endfor
    % endfor
% endfor
</%def>
