## A statement that records bad data in a Fault. The host raises an error when the results are read.
<%def name="report(fault, number)">
{ atomic_xchg(${fault}, 1); atomic_xchg(${fault} + 1, (int)(${number})); }
</%def>
