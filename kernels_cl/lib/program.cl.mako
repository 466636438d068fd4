## What surrounds the kernels' bodies.

<%def name="prelude()">
// Integer results depend on some float operations, so none is fused unless it asks to be.
#pragma OPENCL FP_CONTRACT OFF
% if target.use_fp16:
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
% endif
% if target.name == "cpu":
#define INLINE static inline __attribute__((always_inline))
% else:
#define INLINE static inline
% endif
</%def>

## PoCL gives each worker its own array only where the kernel itself names it. The volatile keeps the optimizer
## from moving that name into the functions that are called, where all workers would share one.
<%def name="local_memory(nbytes)">
% if nbytes:
__local int16 local_array[${nbytes // 64}];
__local int16 *volatile local_address = local_array;
__local int16 *const local_memory = local_address;
% endif
</%def>

## Tensors arrive as a buffer and a byte offset, which spares sub-buffers and their alignment rules.
<%def name="kernel(name, description, body)">
<%
    pointers = [(it, "const " + ctype(dtype)) for it, dtype in description.inputs]
    pointers += [(it, ctype(dtype)) for it, dtype in description.outputs]
    parameters = [f"__global {element} *{it}_buffer, const uint {it}_offset" for it, element in pointers]
    parameters += [f"const {ctype(dtype)} {it}" for it, dtype in description.scalars]
%>
% if description.group:
__attribute__((reqd_work_group_size(${description.group}, 1, 1)))
% endif
__kernel void ${name}(
    ${",\n    ".join(parameters)})
{
${lib.program.local_memory(description.local_bytes)}
const int item = get_global_id(0);
% if not description.group:
if (item >= items) return;
% endif
% for it, element in pointers:
__global ${element} *${it} = (__global ${element} *)((__global uchar *)${it}_buffer + ${it}_offset);
% endfor
${body}
}
</%def>
