## Each work-item gathers the words of its sub-group, through each type in turn, for runtime/opencl/self_test.py.
uint found = 0;
for (uint mask = 0; mask < ${target.sub_group}; mask++) {
    found = found * 3 + ${fn.sub_group.exchange("uint")}(words[item], mask);
    found += ${fn.sub_group.exchange("int")}(factors[item], mask);
    found += as_uint(${fn.sub_group.exchange("float")}(xs[item], mask));
}
results[item] = found;
