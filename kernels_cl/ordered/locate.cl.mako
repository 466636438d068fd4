## The row that each entry of `indices` names, or -1 if there is none.
int place = -1;
% if skips_negatives:
if (indices[item] >= 0)
% endif
{
    ${lib["indexed/rows"].find(depth, "item")}
    place = source;
}
places[item] = place;
% if "disorder" in dtypes:
if (item > 0 && indices[item] < indices[item - 1]) ${lib.fault.report("disorder", "item")}
% endif
