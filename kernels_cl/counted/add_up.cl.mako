int sum = 0;
for (int at = 0; at < spans; sum += counts[at++]) starts[at] = sum;
*total = sum;
