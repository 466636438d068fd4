## A work-item writes one vector in each of `span` rows of a cache.
${lib.index.split("first + item", "pieces", "line", "piece")}
${lib.index.split("line", "spans", "matrix", "own_span")}
const int first_row = own_span * span, column = piece * ${lanes};
${lib["indexed/append"].write_rows(Lanes(lanes))}
