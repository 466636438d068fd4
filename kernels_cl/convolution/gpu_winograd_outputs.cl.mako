## A work-item transforms one patch's products back, for a block of four filters. See winograd_guard.cl.mako.
##
## Nearly every warp holds a doubtful result, and would wait long for one work-item to sum it again. So the group
## lists them, and divides itself into a team for each. A result is numbered by its work-item, pixel and lane.
<%!
    from clbackend.kernels.convolution.winograd_form import BACKWARD
%>\
<%
    N, after, shared = Lanes(4), lib.memory.after, lib["convolution/gpu_winograd"]
    doubts = lib["convolution/winograd_guard"].doubts
%>\
__local int doubtful_count, may_overflow;
__local ushort doubtful[${16 * members}];
__local float4 results[${4 * members}];
__local float shares[${members}];
const int member = get_local_id(0), first_block = (first + (int)get_group_id(0)) * ${members};
if (member == 0) doubtful_count = may_overflow = 0;
barrier(CLK_LOCAL_MEM_FENCE);

const int own = min(first_block + member, all_blocks - 1), group = 0;
${lib.index.split("own", "blocks", "patch", "block")}
${shared.locate("patch")}
const bool has0 = own == first_block + member, has1 = has0 && out_x + dilation_x < out_width;
const bool has2 = has0 && out_y + dilation_y < out_height, has3 = has1 && has2;
% for j in range(4):
    % for i in range(4):
<% place = after("float", "products", f"(patch * 16 + {4 * i + j}) * group_filters + 4 * block") %>\
const float4 m${i}${j} = ${lib.memory.load("float", N, place, aligned=True)};
    % endfor
    % for i in range(2):
const float4 t${i}${j} = ${BACKWARD[i].format(*(f"m{it}{j}" for it in range(4)))};
    % endfor
% endfor
const float norm = norms[patch];
const float4 limits = norm * ${lib.memory.load("float", N, after("float", "gains", "4 * block"), aligned=True)};
uint doubts = 0;
% for pixel in range(4):
const float4 sum${pixel} = ${BACKWARD[pixel % 2].format(*(f"t{pixel // 2}{it}" for it in range(4)))};
results[4 * member + ${pixel}] = sum${pixel};
    % for lane in range(4):
if (has${pixel} && ${doubts(f"fabs(sum{pixel}.s{lane})", f"limits.s{lane}")}) doubts |= ${1 << (4 * pixel + lane)};
    % endfor
% endfor
if (!(norm <= FLT_MAX)) atomic_or(&may_overflow, 1);
while (doubts) {
    const uint number = 31 - clz(doubts);
    doubts ^= 1u << number;
    doubtful[atomic_inc(&doubtful_count)] = 16 * member + number;
}
barrier(CLK_LOCAL_MEM_FENCE);

const int count = doubtful_count;
const int team_bits = may_overflow ? 0 : max((int)clz(max(count, 1) - 1) - ${33 - members.bit_length()}, 0);
const int team_size = 1 << team_bits, rank = member & (team_size - 1);
for (int done = 0; done < count; done += ${members} >> team_bits) {
    const int slot = done + (member >> team_bits);
    if (slot < count) {
        const uint number = doubtful[slot];
        ${lib.index.split("first_block + (int)number / 16", "blocks", "patch", "block")}
        ${shared.locate("patch")}
        shares[member] = ${fn["convolution/gpu_winograd"].direct_sum()}(
            x, ${after("float", "plain_weights", "(4 * block + number % 4) * 9 * depth")}, image,
            out_y - pad_y + number / 8 % 2 * dilation_y, out_x - pad_x + number / 4 % 2 * dilation_x,
            height, width, dilation_y, dilation_x, depth, rank, team_size);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (slot < count && rank == 0) {
        float total = shares[member];
        for (int other = 1; other < team_size; other++) total += shares[member + other];
        ((__local float *)results)[doubtful[slot]] = total;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

const int start = ((image * out_height + out_y) * out_width + out_x) * pitch;
const int across = has1 ? dilation_x * pitch : 0, down = has2 ? dilation_y * out_width * pitch : 0;
% for pixel in range(4):
const float4 result${pixel} = results[4 * member + ${pixel}];
% endfor
<% places = [("start + channel", *it) for it in ((), ("across",), ("down",), ("down", "across"))] %>\
${lib["convolution/gpu_tile"].finish(scheme, 4, formula, [(f"result{it}", f"has{it}", places[it]) for it in range(4)])}
