## Passing values among the `target.sub_group` work-items of a sub-group, whose local ids are consecutive.

## The value of the lane `lane ^ mask`, for a mask below the width. `T` is float, int or uint.
## The kernel's `group` must be a multiple of the width, and all lanes of a sub-group must make the call.
<%def name="exchange(name, T)">
% if target.shuffle == "intel":
${kernel_attribute(f"intel_reqd_sub_group_size({target.sub_group})")}\
% endif
INLINE ${T} ${name}(const ${T} value, const uint mask)
{
% if target.sub_group == 1:
    return value;
% elif target.shuffle == "nvidia":
    uint other;
    __asm__ volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, 0xffffffff;" : "=r"(other) : "r"(as_uint(value)), "r"(mask));
    return as_${T}(other);
% elif target.shuffle == "intel":
    return intel_sub_group_shuffle_xor(value, mask);
% elif target.shuffle == "amd":
    // The instruction takes a lane's address in bytes, modulo the wavefront's size.
    return as_${T}(__builtin_amdgcn_ds_bpermute(((uint)get_local_id(0) ^ mask) * 4, as_int(value)));
% else:
    return sub_group_shuffle_xor(value, mask);
% endif
}
</%def>
