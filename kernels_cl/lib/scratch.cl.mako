## Runs its body for each `block` of this work-item, with `scratch` pointing to bytes in the address `space`.
## See kernels/cpu/scratch.py. Import it with a namespace tag, since it takes a body.
<%def name="blocks()">
% if space == "__local":
__local uchar *const scratch = (__local uchar *)local_memory;
do {
    const int block = item;
    ${caller.body()}
} while (false);
% else:
__global uchar *const scratch = slots + (size_t)item * slot_bytes;
for (int block = item; block < blocks; block += slot_count) {
    ${caller.body()}
}
% endif
</%def>
