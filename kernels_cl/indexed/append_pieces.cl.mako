## A work-item writes one vector of a cache.
${lib.index.split("item", "pieces", "line", "piece")}
${lib.index.split("line", "rows", "matrix", "number")}
const int at = piece * ${lanes};
${lib["indexed/append"].find_matrix()}
${lib["indexed/append"].write_row(Lanes(lanes), "number")}
