## A work-group transforms the 4x4 inputs of one patch, into [position][channel], and finds their norm for the guard.
<%!
    from clbackend.kernels.convolution.winograd_form import FORWARD, PROBED_COLUMNS
%>\
<% N, after = Lanes(lanes), lib.memory.after %>\
const int patch = first + (int)get_group_id(0), member = get_local_id(0);
${lib["convolution/gpu_winograd"].locate("patch")}
// In the padding we read the nearest real pixel, which is also what the guard probes.
% for i in range(4):
const int in_y${i} = out_y - pad_y + ${i} * dilation_y, near_y${i} = clamp(in_y${i}, 0, height - 1);
const int in_x${i} = out_x - pad_x + ${i} * dilation_x, near_x${i} = clamp(in_x${i}, 0, width - 1);
% endfor
float squares = 0.0f;
float4 probes = 0.0f;
for (int channel = ${N} * member; channel < depth; channel += ${N} * (int)get_local_size(0)) {
    __global float *to = ${after("float", "transformed", "patch * 16 * depth + channel", "")};
% for i in range(4):
    % for j in range(4):
<% pixel = after("float", "x", f"((image * height + near_y{i}) * width + near_x{j}) * depth + channel") %>\
    const float${N} near${i}${j} = ${lib.memory.load("float", N, pixel, aligned=True)};
    const float${N} d${i}${j} = in_y${i} == near_y${i} && in_x${j} == near_x${j} ? near${i}${j} : (float${N})(0.0f);
        % for lane in "xyzw"[:N]:
    squares = mad(d${i}${j}.${lane}, d${i}${j}.${lane}, squares);
            % if j == PROBED_COLUMNS[i]:
    probes.s${i} = mad(near${i}${j}.${lane}, near${i}${j}.${lane}, probes.s${i});
            % endif
        % endfor
    % endfor
    % for j, (a, sign, b) in enumerate(FORWARD):
    const float${N} r${i}${j} = d${i}${a} ${sign} d${i}${b};
    % endfor
    ## A row is stored as soon as it can be, which frees its registers.
    % for a, sign, b in FORWARD:
        % for j in range(4) if max(a, b) == i else ():
    ${lib.memory.store("float", N, "to", f"r{a}{j} {sign} r{b}{j}", aligned=True)}
    to = ${after("float", "to", "depth", "")};
        % endfor
    % endfor
% endfor
}
__local float all_squares[${members}];
__local float4 all_probes[${members}];
all_squares[member] = squares;
all_probes[member] = probes;
barrier(CLK_LOCAL_MEM_FENCE);
if (member == 0) {
    #pragma unroll 4
    for (int other = 1; other < ${members}; other++) {
        squares += all_squares[other];
        probes += all_probes[other];
    }
    norms[patch] = ${fn["convolution/winograd_guard"].norm_from()}(squares, probes);
}
