## Evaluates a flattened expression on N lanes, of which the first `count` exist in memory.
##
## A kernel with an epilogue calls `per_channel` once for a vector of channels, then `store` for each row.

## Declares the operands that depend on the channel alone.
<%def name="per_channel(formula, N, channel, count=None)">
% for line in formula:
<% V = f"{register(line.dtype)}{N}" %>\
    % if line.kind == "scalar":
const ${V} ${line.name} = (${V})(${line.name}_in);
    % elif line.kind in ("single", "column"):
const ${V} ${line.name} = (${V})(${lib.memory.first(line.dtype, f"{line.name}_in")});
    % elif line.kind == "row":
const ${V} ${line.name} = ${lib.memory.read(line.dtype, N, f"{line.name}_in + {channel}", count)};
    % endif
% endfor
</%def>

## Declares everything else, for the elements from index `at` on. The last line holds the outcome.
<%def name="evaluate(formula, N, at, result=None, count=None, aligned=False)">
% for line in formula:
<% V = f"{register(line.dtype)}{N}" %>\
    % if line.kind == "flat":
const ${V} ${line.name} = ${lib.memory.read(line.dtype, N, f"{line.name}_in + {at}", count, aligned)};
    % elif line.kind == "result":
const ${V} ${line.name} = ${result};
    % elif line.kind == "step":
<% file, function = line.function.split(".") %>\
const ${V} ${line.name} = ${getattr(lib["steps/" + file], function)(N, *line.operands, **dict(line.options))};
    % endif
% endfor
</%def>

## Evaluates, and stores to the kernel's `y`.
<%def name="store(formula, N, at, result=None, count=None, aligned=False)">
{
${lib.formula.evaluate(formula, N, at, result, count, aligned)}
${lib.memory.write(dtypes["y"], N, f"y + {at}", formula[-1].name, count, aligned)}
}
</%def>

## `per_channel` and `store` together, for a kernel with one vector of results.
<%def name="finish(formula, N, at, channel, result=None, count=None, aligned=False)">
{
${lib.formula.per_channel(formula, N, channel, count)}
${lib.formula.store(formula, N, at, result, count, aligned)}
}
</%def>
