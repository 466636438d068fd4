## The parts of a Reducer, as expressions on N lanes: start from `identity`, `combine` it with the `term` of
## each element in any order, and take the `outcome`.

<%def name="identity(reducer, N)">
<%
    kind, largest = reducer.accumulator.kind, 2 ** (8 * reducer.accumulator.itemsize - 1) - 1
    farthest = "INFINITY" if reducer.keeps_infinity else "FLT_MAX"
    low, high = {"f": (f"-{farthest}", farthest), "i": (f"-{largest} - 1", largest)}.get(kind, (0, -1))
    number = {"sum": 0, "squares": 0, "product": 1, "max": low}.get(reducer.operation, high)
    A = ctype(reducer.accumulator)
%>
(${A}${N})((${A})(${number}))
</%def>

## Both operands are variables. A NaN in `term` is neither a maximum nor a minimum.
<%def name="combine(reducer, total, term)">
% if reducer.is_idempotent:
${term} ${">" if reducer.operation == "max" else "<"} ${total} ? ${term} : ${total}
% else:
${total} ${"*" if reducer.operation == "product" else "+"} ${term}
% endif
</%def>

## A statement that combines the variable `total` with an expression.
<%def name="include(reducer, N, total, term)">
{
    const ${ctype(reducer.accumulator)}${N} included = ${term};
    ${total} = ${lib.reducer.combine(reducer, total, "included")};
}
</%def>

## `elements` have their stored type. `index` is their position in the reduction, as N ints.
<%def name="term(reducer, N, elements, index=None)">
<% A = ctype(reducer.accumulator) %>
% if reducer.finds_index:
${fn.reducer.key(N, reducer)}(${elements}, ${index})
% elif reducer.operation == "squares":
${fn.reducer.square(N, A)}(${lib.memory.convert(A, N, elements)})
% else:
${lib.memory.convert(A, N, elements)}
% endif
</%def>

## In the register type of the reducer's result.
<%def name="outcome(reducer, N, total)">
<% R = register(reducer.result) %>
% if reducer.finds_index:
<% index_bits = 8 * (reducer.accumulator.itemsize - reducer.element.itemsize) %>
${lib.memory.convert(R, N, total)} & ${2 ** min(index_bits, 31) - 1}
% else:
${lib.memory.convert(R, N, total)}
% endif
</%def>

<%def name="square(name, N, A)">
INLINE ${A}${N} ${name}(const ${A}${N} x)
{
    return x * x;
}
</%def>

## The better an element, the smaller its key. Among equals the first wins, and a NaN is worst.
<%def name="key(name, N, reducer)">
<%
    T, A, bits = ctype(reducer.element), ctype(reducer.accumulator), 8 * reducer.element.itemsize
    sign = 0 if reducer.element.kind in "bu" else 1 << bits - 1
    flip = sign ^ (2**bits - 1 if reducer.operation == "arg_max" else 0)
%>
INLINE ${A}${N} ${name}(const ${T}${N} x, const int${N} index)
{
% if reducer.element.kind == "f":
    const int${N} magnitude = as_int${N}(x) & INT_MAX;
    const int${N} worst = (int${N})(${"INT_MIN" if reducer.operation == "arg_max" else "INT_MAX"});
    const int${N} ordered = magnitude > 0x7f800000 ? worst : as_int${N}(x) < 0 ? -magnitude : magnitude;
% else:
    const ${T}${N} ordered = x;
% endif
    const ${A}${N} rank = ${lib.memory.convert(A, N, "ordered")} ^ (${A})${flip}u;
    return rank << (${A})${8 * reducer.accumulator.itemsize - bits} | ${lib.memory.convert(A, N, "index")};
}
</%def>

## Combines the lanes of a vector.
<%def name="across_lanes(name, N, reducer)">
<% A, lanes = ctype(reducer.accumulator), int(N) %>
INLINE ${A} ${name}(const ${A}${N} of${lanes})
{
% while lanes > 1:
    const ${A}${Lanes(lanes // 2)} of${lanes // 2} = ${lib.reducer.combine(reducer, f"of{lanes}.lo", f"of{lanes}.hi")};
<% lanes //= 2 %>\
% endwhile
    return of1;
}
</%def>

## Statements that give every `member` of a work-group the combination of all their `total`s.
## They combine within sub-groups, then in at most two rounds through local memory.
## OpenCL allows them only at the kernel's outermost scope.
<%def name="across_group(reducer, N, total, group)">
<%
    A = f"{ctype(reducer.accumulator)}{N}"
    width = min(target.sub_group, group) if A in ("float", "int", "uint") and group % target.sub_group == 0 else 1
    count = group // width
%>
% for step in range(width.bit_length() - 1):
${lib.reducer.include(reducer, N, total, f"{fn.sub_group.exchange(A)}({total}, {1 << step})")}
% endfor
% if count > 1:
__local ${A} ${total}_shared[${count}];
if (member % ${width} == 0) ${total}_shared[member / ${width}] = ${total};
barrier(CLK_LOCAL_MEM_FENCE);
    % if count > 8:
<% fewer = 1 << (count.bit_length() - 1) // 2 %>\
if (member < ${fewer}) {
    ${total} = ${total}_shared[member];
    for (int other = member + ${fewer}; other < ${count}; other += ${fewer})
        ${lib.reducer.include(reducer, N, total, f"{total}_shared[other]")}
    ${total}_shared[member] = ${total};
}
barrier(CLK_LOCAL_MEM_FENCE);
<% count = fewer %>\
    % endif
${total} = ${total}_shared[0];
for (int other = 1; other < ${count}; other++)
    ${lib.reducer.include(reducer, N, total, f"{total}_shared[other]")}
% endif
</%def>

## sum / count to the nearest integer, ties away from zero, for quotients of 16 bits. `R` is the sum's type.
## `reciprocal` need only be close to 1 / count, since the remainder settles the result.
<%def name="rounded_mean(name, N, R)">
<% top = 31 if R == "int" else 63 %>
INLINE int${N} ${name}(const ${R}${N} sum, const int${N} covered, const float${N} reciprocal)
{
    const ${R}${N} count = ${lib.memory.convert(R, N, "covered")}, sign = sum >> ${top};
    const ${R}${N} dividend = (sum ^ sign) - sign + (count >> 1);
    const ${R}${N} estimate = ${lib.memory.convert(R, N, lib.memory.convert("float", N, "dividend") + " * reciprocal + 0.5f")};
    const ${R}${N} quotient = estimate + ((dividend - estimate * count) >> ${top});
    return ${lib.memory.convert("int", N, "(quotient ^ sign) - sign")};
}
</%def>
