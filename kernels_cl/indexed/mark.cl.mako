## Stores `on` where each index points, in a one-hot tensor of shape [outer, depth, inner].
const ${register(dtypes["indices"])} index = indices[item];
if (index >= 0 && index < depth) y[(item / inner * depth + (int)index) * inner + item % inner] = *on;
