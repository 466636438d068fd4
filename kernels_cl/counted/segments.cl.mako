## One more than the last id. With no ids, `last` is -1.
const int id = last < 0 ? -1 : ids[last];
if (id < 0 && last >= 0) ${lib.fault.report("fault", "id")}
*y = id < 0 ? 0 : id == INT_MAX ? id : id + 1;
