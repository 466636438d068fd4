## From each row's final ranking to its values and indices.
const int position = ranked[item];
values[item] = x[item / k * length + position];
indices[item] = position;
