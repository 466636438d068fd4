## Evaluates a flattened expression on N lanes, of which the first `count` exist in memory.
##
## A kernel with an epilogue calls `per_channel` once for a vector of channels, then `store` for each row.

## Where element `index` of the kernel's argument `name` is. An index may be a tuple of steps that are not
## negative: a GPU takes them one by one, and so shares the first ones among the pixels of a tile.
<%def name="element(name, index, qualifier='const')">
% if isinstance(index, tuple):
<% start = lib.formula.element(name, index[:-1], qualifier) if index[1:] else name %>
${lib.memory.after(ctype(dtypes[name]), start, index[-1], qualifier)}
% else:
${name} + ${index}
% endif
</%def>

## Declares the operands that depend on the channel alone.
<%def name="per_channel(formula, N, channel, count=None, aligned=False)">
% for line in formula:
<% V = f"{register(line.dtype)}{N}" %>\
    % if line.kind == "scalar":
const ${V} ${line.name} = (${V})(${line.name}_in);
    % elif line.kind == "variable":
const ${V} ${line.name} = (${V})(${line.operands[0]});
    % elif line.kind in ("single", "column"):
const ${V} ${line.name} = (${V})(${lib.memory.first(line.dtype, f"{line.name}_in")});
    % elif line.kind == "row":
<% pointer = lib.formula.element(f"{line.name}_in", channel) %>\
const ${V} ${line.name} = ${lib.memory.read(line.dtype, N, pointer, count, aligned)};
    % endif
% endfor
</%def>

## Declares everything else, for the elements from index `at` on. The last line holds the outcome.
## `result` is a C expression, or a list of them where the kernel computes several.
<%def name="evaluate(formula, N, at, result=None, count=None, aligned=False)">
% for line in formula:
<% V = f"{register(line.dtype)}{N}" %>\
    % if line.kind == "flat":
<% pointer = lib.formula.element(f"{line.name}_in", at) %>\
const ${V} ${line.name} = ${lib.memory.read(line.dtype, N, pointer, count, aligned)};
    % elif line.kind == "run":
<% element = f"(uint)({' + '.join(at) if isinstance(at, tuple) else at})" %>\
<% index = f"((uint)((ulong)(2 * {element}) * (uint){line.name}_in_factor >> 32) >> {line.name}_in_shift)" %>\
const ${V} ${line.name} = (${V})(${lib.memory.first(line.dtype, f"({line.name}_in + {index})")});
    % elif line.kind == "result":
const ${V} ${line.name} = ${result if isinstance(result, str) else result[line.position]};
    % elif line.kind == "primitive":
<% file, function = line.function.split(".") %>\
const ${V} ${line.name} = ${getattr(lib["primitives/" + file], function)(N, *line.operands, **dict(line.options))};
    % endif
% endfor
</%def>

## Evaluates, and stores to the kernel's `y`.
<%def name="store(formula, N, at, result=None, count=None, aligned=False)">
{
${lib.formula.evaluate(formula, N, at, result, count, aligned)}
${lib.memory.write(dtypes["y"], N, lib.formula.element("y", at, ""), formula[-1].name, count, aligned)}
}
</%def>

## `per_channel` and `store` together, for a kernel with one vector of results.
<%def name="finish(formula, N, at, channel, result=None, count=None, aligned=False)">
{
${lib.formula.per_channel(formula, N, channel, count, aligned)}
${lib.formula.store(formula, N, at, result, count, aligned)}
}
</%def>
