## Vector loads, stores and conversions. `T` is a C type's name, and `N` a number of lanes.
##
## `aligned` promises an address that is a multiple of the vector's size, or of 16 bytes if that is less.
## Without it, Mesa makes an access for each lane.
<%!
    def is_beyond_alignment(T, N):
        return N * {"char": 1, "short": 2, "half": 2, "int": 4, "float": 4, "long": 8}[T.removeprefix("u")] > 16

    def pieces(count):
        """(start, lanes) of the power-of-two vectors that make up `count` lanes."""
        start = 0
        for lanes in (16, 8, 4, 2, 1):
            if count & lanes:
                yield start, lanes
                start += lanes

    def accessed(T, pointer):
        """The type and pointer to go through. Only an extension lets a kernel dereference a half."""
        return ("ushort", f"((__global ushort *)({pointer}))") if T == "half" else (T, pointer)
%>

## PoCL 3.0 does not inline vloadn and vstoren, so the CPU goes through a pointer to this type.
<%def name="unaligned(name, T, N)">
typedef ${T}${N} ${name} __attribute__((aligned(1), may_alias));
</%def>

## Lanes from `count` on are zero, and their memory is not touched.
<%def name="load(T, N, pointer, count=None, space='__global', aligned=False)">
% if count is not None and count < N:
<% parts = [lib.memory.load(T, Lanes(lanes), f"{pointer} + {start}", space=space) for start, lanes in pieces(count)] %>
(${T}${N})(${", ".join(parts + [f"({T})0"] * (N - count))})
% elif N == 1:
(*(${pointer}))
% elif target.is_cpu:
(*(${space} const ${fn.memory.unaligned(T, N)} *)(${pointer}))
% elif aligned and is_beyond_alignment(T, N):
<% halves = [lib.memory.load(T, Lanes(N // 2), f"{pointer} + {at}", None, space, True) for at in (0, N // 2)] %>
(${T}${N})(${", ".join(halves)})
% elif aligned:
(*(${space} const ${T}${N} *)(${pointer}))
% else:
vload${N}(0, ${pointer})
% endif
</%def>

## A statement that stores the first `count` lanes.
<%def name="store(T, N, pointer, value, count=None, space='__global', aligned=False)">
% if count is not None and count < N:
{
    const ${T}${N} stored = ${value};
    % for start, lanes in pieces(count):
    ${lib.memory.store(T, Lanes(lanes), f"{pointer} + {start}", lanes_of("stored", start, lanes), space=space)}
    % endfor
}
% elif N == 1:
*(${pointer}) = ${value};
% elif target.is_cpu:
*(${space} ${fn.memory.unaligned(T, N)} *)(${pointer}) = ${value};
% elif aligned and is_beyond_alignment(T, N):
{
    const ${T}${N} whole${N} = ${value};
    ${lib.memory.store(T, Lanes(N // 2), pointer, f"whole{N}.lo", None, space, True)}
    ${lib.memory.store(T, Lanes(N // 2), f"{pointer} + {N // 2}", f"whole{N}.hi", None, space, True)}
}
% elif aligned:
*(${space} ${T}${N} *)(${pointer}) = ${value};
% else:
vstore${N}(${value}, 0, ${pointer});
% endif
</%def>

## `pointer + count` in the fewest instructions of a GPU. An address is stepped by a count that is scaled in
## 32 bits instead of 64.
<%def name="after(T, pointer, count, qualifier='const', signed=False)">
% if target.steps_addresses:
<% offset = f"{'(int)' * signed}((uint)({count}) * (uint)sizeof({T}))" %>
((__global ${qualifier} ${T} *)((uintptr_t)(${pointer}) + ${offset}))
% else:
((__global ${qualifier} ${T} *)(${pointer}) + (${"int" if signed else "uint"})(${count}))
% endif
</%def>

## The same, unless the kernel has the argument `distance`, which is that many elements in bytes, as a long.
<%def name="stepped(T, pointer, distance, count)">
% if distance in dtypes:
((__global const ${T} *)((uintptr_t)(${pointer}) + ${distance}))
% else:
${lib.memory.after(T, pointer, count)}
% endif
</%def>

## C's conversion, lane by lane.
<%def name="convert(T, N, value)">
% if N == 1:
((${T})(${value}))
% elif target.is_cpu:
__builtin_convertvector(${value}, ${T}${N})
% else:
convert_${T}${N}(${value})
% endif
</%def>

## Loads from the kernel's argument `name`, as it is stored, except that halves become floats.
<%def name="load_wide(name, N, pointer, count=None, aligned=False)">
<% stored = lib.memory.load(ctype(dtypes[name]), N, pointer, count, aligned=aligned) %>\
${lib.memory.convert("float", N, stored) if ctype(dtypes[name]) == "half" else stored}
</%def>

## The value of 2- or 4-bit integers, whose bytes `stored` has in `int` lanes; anything else is left as it is.
<%def name="extended(dtype, stored)">
<% count = 1 << bits_of(dtype) %>\
% if bits_of(dtype) >= 8:
${stored}
% elif kind_of(dtype) == "u":
(${stored} & ${count - 1})
% else:
(((${stored} + ${count // 2}) & ${count - 1}) - ${count // 2})
% endif
</%def>

## Load elements of a NumPy dtype into its register type. Narrow floats arrive as their bits.
<%def name="read(dtype, N, pointer, count=None, aligned=False)">
<% T, pointer = accessed(ctype(dtype), pointer) %>\
<% stored = lib.memory.load(T, N, pointer, count, aligned=aligned) %>\
${lib.memory.extended(dtype, lib.memory.convert(register(dtype), N, stored))}
</%def>

## The first element, in its register type.
<%def name="first(dtype, pointer)">
${lib.memory.extended(dtype, f"({register(dtype)}){accessed(ctype(dtype), pointer)[1]}[0]")}
</%def>

## Store a register as elements of a NumPy dtype.
<%def name="write(dtype, N, pointer, value, count=None, aligned=False)">
<% T, pointer = accessed(ctype(dtype), pointer) %>\
<% value = value if bits_of(dtype) >= 8 else f"({value}) & {(1 << bits_of(dtype)) - 1}" %>\
${lib.memory.store(T, N, pointer, lib.memory.convert(T, N, value), count, aligned=aligned)}
</%def>
