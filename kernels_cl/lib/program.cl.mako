## What surrounds the kernels' bodies.
<%!
    def pointers_of(description, ctype):
        """Each one's name and element type."""
        inputs = [(it, "const " + ctype(dtype)) for it, dtype in description.inputs]
        return inputs + [(it, ctype(dtype)) for it, dtype in description.outputs]
%>

<%def name="prelude()">
// Integer results depend on some float operations, so none is fused unless it asks to be.
#pragma OPENCL FP_CONTRACT OFF
% if target.use_fp16:
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
% endif
% if target.is_cpu:
#define INLINE static inline __attribute__((always_inline))
% else:
#define INLINE static inline
% endif
% if target.is_cpu and target.vector_lanes == 16:
    % for T in ("char", "uchar", "short", "ushort"):
typedef ${T} ${T}32 __attribute__((ext_vector_type(32)));
    % endfor
% endif
</%def>

## PoCL gives each worker its own array only where the kernel itself names it. The volatile keeps the optimizer
## from moving that name into the functions that are called, where all workers would share one.
<%def name="local_memory(description)">
<%
    users = dict(description.constants)["members"] if description.template == "lib/relay" else [description]
    nbytes = max(it.local_bytes for it in users)
%>\
% if nbytes:
__local int16 local_array[${nbytes // 64}];
__local int16 *volatile local_memory = local_array;
% else:
__local int16 *const local_memory = 0;
% endif
</%def>

## The head of a function that holds a kernel's body, and a call of it.
<%def name="body_head(name, description)">
<%
    parameters = [f"__global {element} *{it}" for it, element in pointers_of(description, ctype)]
    parameters += [f"const {ctype(dtype)} {it}" for it, dtype in description.scalars]
%>\
void ${name}(const int item, __local int16 *local_memory, ${", ".join(parameters)})
</%def>

<%def name="body_call(name, description)">
<% names = [it for it, _ in description.inputs + description.outputs + description.scalars] %>\
${name}(item, local_memory, ${", ".join(names)});
</%def>

## Tensors arrive as a buffer and a byte offset, which spares sub-buffers and their alignment rules.
<%def name="pointer(name, element)">(__global ${element} *)((__global uchar *)${name}_buffer + ${name}_offset)</%def>

<%def name="kernel(name, description, body, attributes)">
<%
    pointers = pointers_of(description, ctype)
    parameters = [f"__global {element} *{it}_buffer, const uint {it}_offset" for it, element in pointers]
    parameters += [f"const {ctype(dtype)} {it}" for it, dtype in description.scalars]
    # PoCL 6 aborts on assembly in a kernel's own function, but not in one that it calls.
    is_apart = target.is_cpu and description.group == 1
    is_apart |= target.calls_bodies and not description.group and description.template != "lib/joined"
    # The crew calls a relay's body itself; see `Binary.function`.
    linkage, function = ("", f"__wrap_{name}") if description.template == "lib/relay" else ("static ", f"{name}_body")
%>
% if is_apart:
${linkage}__attribute__((noinline)) ${lib.program.body_head(function, description)}
{
${body}
}

% endif
% if target.is_cpu:
## Or Intel's compiler vectorises our vectors again, across work-items, which can take it minutes.
__attribute__((vec_type_hint(int8)))
% endif
% for attribute in attributes:
__attribute__((${attribute}))
% endfor
% if description.group and not target.asks_for_registers:
__attribute__((reqd_work_group_size(${description.group}, 1, 1)))
% endif
__kernel void ${name}(
    ${",\n    ".join(parameters)})
{
const int item = get_global_id(0);
% if not description.group:
if (item >= items) return;
% endif
% for it, element in pointers if description.template != "lib/joined" else ():
__global ${element} *${it} = ${lib.program.pointer(it, element)};
% endfor
% if is_apart:
${lib.program.local_memory(description)}
${lib.program.body_call(function, description)}
% else:
${body}
% endif
}
</%def>
