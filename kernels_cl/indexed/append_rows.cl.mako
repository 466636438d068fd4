## A work-item writes `span` rows of a cache.
const int matrix = item / spans, first_row = (item - matrix * spans) * span, column = 0;
${lib["indexed/append"].write_rows(Lanes(lanes), f"for (int at = 0; at < width; at += {lanes})")}
