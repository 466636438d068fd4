## A work-item writes `span` rows of a cache.
const int matrix = item / spans, first = (item - matrix * spans) * span, end = rows - first < span ? rows : first + span;
${lib["indexed/append"].find_matrix()}
for (int number = first; number < end; number++) {
    ${lib["indexed/append"].write_row(Lanes(lanes), "number", f"for (int at = 0; at < width; at += {lanes})")}
}
