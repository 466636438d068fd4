## Independent launches as one. Each of the `members` is a kernel, and the names of ours that are its arguments.
## A member takes the next range of work-items, rounded up to `grain` so that no warp has two bodies to run.

<%def name="member(name, description)">
${"static __attribute__((noinline))" if target.calls_bodies else "INLINE"} ${lib.program.body_head(name, description)}
{
${body_of(description)}
}
</%def>

int rest = first + item;
% for description, arguments in members:
<%
    own_names = [it for it, _ in description.inputs + description.outputs + description.scalars]
    count = arguments[own_names.index("items")]
    # Worked out in the member's own branch, since Mesa would not move them there.
    pointers = [lib.program.pointer(it, ctype(dtypes[it])) for it in arguments[: -len(description.scalars)]]
%>\
if ((uint)rest < (uint)${count}) {
    ${fn.joined.member(description)}(rest, 0, ${", ".join([*pointers, *arguments[len(pointers) :]])});
    return;
}
    % if not loop.last:
rest -= (${count} + ${grain - 1}) & ${-grain};
    % endif
% endfor
