if (ranks[item] >= 0) y[ranks[item]] = x[item];
