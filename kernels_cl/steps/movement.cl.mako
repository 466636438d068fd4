## Steps of the operators that move data.

## The entry of a 256-entry table for each uint8 in `x`.
<%def name="look_up(N, x, entries)">
(int${N})(${", ".join(f"(int){entries}[{lanes_of(x, lane, 1) if N > 1 else x}]" for lane in range(N))})
</%def>
