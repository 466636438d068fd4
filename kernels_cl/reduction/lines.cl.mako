## Blocks that visit a work-item's share of the lines. A work-group of several `members` shares one unit.

## Declares `unit` and `member`. For a work-group it opens no scope, so that the body may declare local memory.
<%def name="units()">
% if known_length:
const int length = ${known_length};
% endif
% if members > 1:
const int unit = first_unit + get_group_id(0), member = get_local_id(0);
${caller.body()}
% else:
const int member = 0;
const int end_unit = first_unit + (units - item * span < span ? units : (item + 1) * span);
for (int unit = first_unit + item * span; unit < end_unit; unit++) {
    ${caller.body()}
}
% endif
</%def>

## Declares `at` and `elements` for each vector of the row numbered `unit`. A ragged row ends with a vector that
## overlaps the one before: there the body is told that only the last `fresh` lanes are new. A `tail` of
## "free" is known only at run time, as the variable of that name.
<%def name="along_row()">
<% N, T = Lanes(lanes), ctype(dtypes["x"]).replace("half", "float") %>
for (int at = member * ${lanes}; at <= length - ${lanes}; at += ${members * lanes}) {
    const ${T}${N} elements = ${lib.memory.load_wide("x", N, "x + unit * length + at", aligned=not tail)};
    ${caller.body(fresh=None)}
}
% if tail:
<% fresh = "tail" if tail == "free" else tail %>\
if (member == ${members - 1} && length % ${lanes}) {
    const int tail = length % ${lanes};
    const int at = length - ${lanes};
    const ${T}${N} elements = ${lib.memory.load_wide("x", N, "x + unit * length + at")};
    ${caller.body(fresh=fresh)}
}
% endif
</%def>

## Declares the scalar `total`: the reduction of `term`, an expression in `at` and `elements`, over the row.
## The statements `before` may declare more for it.
<%def name="reduce_row(reducer, total, term, before='')">
<% N, A = Lanes(lanes), ctype(reducer.accumulator) %>
${A}${N} ${total}_lanes = ${lib.reducer.identity(reducer, N)};
<%call expr="along_row()" args="fresh">
    ${before}
    ${A}${N} term = ${term};
    % if fresh and not reducer.is_idempotent:
    const ${A}${N} nothing = ${lib.reducer.identity(reducer, N)};
<% mask = A.removeprefix("u").replace("float", "int") %>\
    term = (${mask}${N})(${", ".join(map(str, range(lanes)))}) < (${mask})(${lanes} - ${fresh}) ? nothing : term;
    % endif
    ${total}_lanes = ${lib.reducer.combine(reducer, f"{total}_lanes", "term")};
</%call>
${A} ${total} = ${fn.reducer.across_lanes(N, reducer)}(${total}_lanes);
% if members > 1:
${lib.reducer.across_group(reducer, Lanes(1), total, members)}
% endif
</%def>

## Within `along_row`: stores the epilogue of `results`, a variable whose lanes have the type `R`.
<%def name="store(results, R, fresh)">
<% N, one = Lanes(lanes), Lanes(1) %>
% if fresh and members > 1 and tail == "free":
${R} each[${lanes}];
vstore${N}(${results}, 0, each);
for (int lane = ${lanes} - tail; lane < ${lanes}; lane++)
    ${lib.formula.finish(formula, one, "unit * length + at + lane", "at + lane", "each[lane]")}
% elif fresh and members > 1:
// Only the new lanes are stored: another work-item may own the rest.
<% moved = ", ".join(lanes_of(results, (lane - fresh) % lanes, 1) for lane in range(lanes)) %>\
${lib.formula.finish(formula, N, f"unit * length + length - {fresh}", f"length - {fresh}", f"({R}{N})({moved})", fresh)}
% else:
${lib.formula.finish(formula, N, "unit * length + at", "at", results, aligned=not tail)}
% endif
</%def>
