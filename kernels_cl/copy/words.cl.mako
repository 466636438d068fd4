## The portable copy: one word for each work-item.
${lib["copy/axes"].locate(outer_rank, "first + item")}
*y = *x;
