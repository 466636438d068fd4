## Puts back the words that `update_slice` has replaced, if the run was refused.
if (*refused) y[places[item]] = saved[item];
