## Each work-item copies one piece of each of a block of runs. The last piece takes the remainder too.
<%
    word = dtypes["y"]
    # Every word size moves as unaligned 64-bit lanes, since a vector has at most 16 of them.
    T, N = "ulong", Lanes(step * word.itemsize // 8)
%>
<%def name="move(T, N, at)">
<% value = "filler" if is_fill else lib.memory.load(T, N, f"(__global const {T} *)(from + {at})") %>\
${lib.memory.store(T, N, f"(__global {T} *)(to + {at})", value)}
</%def>
const int own_piece = item % pieces, block = item / pieces % blocks;
${lib["copy/axes"].locate(outer_rank, "item / pieces / blocks")}
const int first_row = block * rows_each;
const int own_rows = rows - first_row < rows_each ? rows - first_row : rows_each;
const int start = own_piece * piece;
const int last = (own_piece == pieces - 1 ? run : start + piece) - ${step};
x += first_row * x_row;
y += first_row * y_row;
for (int row = 0; row < own_rows; row++, x += x_row, y += y_row) {
% if short_run:
    % for at in range(0, short_run, 16):
<% count, W = min(short_run - at, 16), ctype(word) %>\
    ${lib.memory.store(W, Lanes(16), f"y + {at}", f"({W}16)(*x)" if is_fill else lib.memory.load(W, Lanes(16), f"x + {at}", count), count)}
    % endfor
% else:
    % if is_fill:
    const ${T}${N} filler = (${T}${N})(*x * (~0UL / ${256 ** word.itemsize - 1}UL));
    % endif
    for (int stream = 0; stream < ${"streams" if is_fanned else 1}; stream++) {
        __global const ${ctype(word)} *from = x + stream * run;
        __global ${ctype(word)} *to = y${" + stream * y_stream" if is_fanned else ""};
        for (int at = start; at < last; at += ${step})
            ${move(T, N, "at")}
        // Overlaps the vector before it, where the run is not a whole number of them.
        ${move(T, N, "last")}
    }
% endif
}
