## Each work-item makes one block of random words, and the one behind the last block makes the next state.
## A state is a key, a counter, and perhaps the upper half of Philox's counter, for which the key stands in.
if (item == blocks) {
% for at in range(state_size):
    next_state[${at}] = state[${at}]${" + blocks" if at == 1 else ""};
% endfor
} else {
    const uint2 key = as_uint2(state[0]), counter = as_uint2(state[1] + item);
% if algorithm == "threefry":
    const uint2 words = ${fn.threefry.block()}(counter, key);
% else:
    const uint4 words = ${fn.philox.block()}((uint4)(counter, as_uint2(state[${2 if state_size == 3 else 0}])), key);
% endif
% for at in range(block_size):
    if (item * ${block_size} + ${at} < size) y[item * ${block_size} + ${at}] = words.s${at};
% endfor
}
