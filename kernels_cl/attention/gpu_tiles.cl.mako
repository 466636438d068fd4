## A work-group takes a tile of queries through the keys, a chunk at a time. Each team has `height` of its rows.
## Each member of a team scores four keys for those rows, and later mixes a share of their columns.
## The softmax is online: whenever a row's peak rises, what has been summed so far is scaled down.
## With `use_fp16`, it mixes 16 values at a time in halves. Each is a 16th of itself, so that no sum can overflow.
<%
    shared, four = lib["attention/rows"], Lanes(4)
    height, team, teams = shape
    members, tile_rows, chunk = team * teams, height * teams, 4 * team
    depth_vectors, width_vectors = -(-depth // 4), -(-width // 4)
    own_rows, own_vectors = range(height), range(0, width_vectors, team)
    # An odd pitch puts neighbouring rows in different banks.
    depth_pitch, share_pitch = depth_vectors | 1, team + 1
    decay, peak_of = shared.decay, fn["attention/rows"].peak_of(team // 4)
    mixes_halves = target.use_fp16
    # The vectors of two keys lie side by side, for one load.
    half_place = f"((__local half4 *)staged)[((uint)line / 2 * {width_vectors} + vector) * 2 + (uint)line % 2]"

    def own_vector(v):
        return f"member + {v}" if v + team <= width_vectors else f"min(member + {v}, {width_vectors - 1})"
%>\
## Shares out `count` lines of `length` elements. The body gets each `line`, and says where it starts in the
## argument `name`. Each vector is filled up with zeros, and `place` gets what `kept` makes of it.
<%def name="stage(name, count, length, place, kept='loaded')">
<%
    vectors = -(-length // 4)
    # A 0 that Mesa cannot see. It would unroll the loop in spite of the pragma, and spill around the loads.
    unseen = "" if target.has_spare_registers or name == "queries" else " + ((uint)first_key >> 31)"
%>
#pragma unroll ${min(-(-count * vectors // members), 8 if target.has_spare_registers else 1)}
for (uint turn = 0; turn < ${-(-count * vectors // members)}${unseen}; turn++) {
    const uint at = turn * ${members} + get_local_id(0)${unseen};
    if (${f"at < {count * vectors}" if count * vectors % members else "true"}) {
% if name in transposed:
        const int line = at % ${count}, vector = at / ${count};
% else:
        const int line = at / ${vectors}, vector = at % ${vectors};
% endif
        ${caller.body()}
% if name in aligned:
        const float4 loaded = ${lib.memory.load_wide(name, four, lib.memory.after(ctype(dtypes[name]), name, "start + 4 * vector"), aligned=True)};
% else:
<% elements = (f"4 * vector + {it} < {length} ? (float){name}[start + (4 * vector + {it}) * {name}_step] : 0.0f" for it in range(4)) %>\
        const float4 loaded = (float4)(${", ".join(elements)});
% endif
        ${place} = ${kept};
    }
}
</%def>\
<%def name="mix_halves()">
#pragma unroll 1
for (int eights = 0; eights < ${chunk // 8}; eights += 2) {
    half4 ${", ".join(f"part{r}_{v} = 0" for r in own_rows for v in own_vectors)};
    #pragma unroll 1
    for (int eight = eights; eight < eights + 2; eight++) {
    % for r in own_rows:
        const half8 share${r} = ((__local const half8 *)shares)[(own_row + ${r * teams}) * ${share_pitch} + eight];
    % endfor
    % for pair in range(4):
        % for v in own_vectors:
        const half8 both${pair}_${v} = ((__local const half8 *)staged)[(4 * eight + ${pair}) * ${width_vectors} + ${own_vector(v)}];
            % for r in own_rows:
        part${r}_${v} = ${lib.dot.on_halves()}((half4)(share${r}.s${2 * pair}), both${pair}_${v}.lo, part${r}_${v});
        part${r}_${v} = ${lib.dot.on_halves()}((half4)(share${r}.s${2 * pair + 1}), both${pair}_${v}.hi, part${r}_${v});
            % endfor
        % endfor
    % endfor
    }
% for r in own_rows:
    % for v in own_vectors:
    mixed${r}_${v} = mad(convert_float4(part${r}_${v}), (float4)(16.0f * unit), mixed${r}_${v});
    % endfor
% endfor
}
</%def>\
__local float4 asked[${tile_rows * depth_pitch}], staged[${chunk * max(depth_pitch, width_vectors)}];
__local float4 shares[${tile_rows * share_pitch}], exchanged[${tile_rows * team // 4}];

${lib.index.split("first + (int)get_group_id(0)", "row_tiles", "matrix", "row_tile")}
${lib.index.in_pairs(team, "member", "own_row")}
// Spare rows repeat the matrix's last.
const int first_row = matrix * rows + row_tile * ${tile_rows}, last_row = (matrix + 1) * rows - 1;
${shared.find_matrix()}
${shared.find_seen("first_row", f"min(first_row + {tile_rows - 1}, last_row)")}
<%call expr="stage('queries', tile_rows, depth, f'asked[line * {depth_pitch} + vector]', 'loaded * query_scale')">
    ${shared.locate("start", "queries", "min(first_row + line, last_row)")}
</%call>
% for r in own_rows:
${shared.locate_masks(formula, r, f"min(first_row + own_row + {r * teams}, last_row)")}
${shared.start_row(r, f"min(first_row + own_row + {r * teams}, last_row)", "member == 0")}
float4 ${", ".join(f"mixed{r}_{v} = 0.0f" for v in own_vectors)};
% endfor

// Shares count in this unit, so that the sums stay within the values' own range.
const float unit = 1.0f / length;
for (int first_key = first_seen; first_key < end_seen; first_key += ${chunk}) {
    // A member's four keys lie a team apart, so that neighbours read neighbouring rows.
    <%call expr="stage('keys', chunk, depth, f'staged[((uint)line % 4 * {team} + (uint)line / 4) * {depth_pitch} + vector]')">
        const int start = min(first_key + line, end_seen - 1) * keys_row;
    </%call>
    barrier(CLK_LOCAL_MEM_FENCE);
    float4 ${", ".join(f"scores{r} = 0.0f" for r in own_rows)};
    #pragma unroll ${4 if target.has_spare_registers else 2}
    for (int vector = 0; vector < ${depth_vectors}; vector++) {
% for r in own_rows:
        const float4 query${r} = asked[(own_row + ${r * teams}) * ${depth_pitch} + vector];
% endfor
% for key in range(4):
        const float4 key${key} = staged[(member + ${key * team}) * ${depth_pitch} + vector];
    % for lane in range(4):
        % for r in own_rows:
        scores${r}.s${key} = mad(query${r}.s${lane}, key${key}.s${lane}, scores${r}.s${key});
        % endfor
    % endfor
% endfor
    }
    const int4 wanted = first_key + 4 * member + (int4)(0, 1, 2, 3), key = min(wanted, (int4)(length - 1));
% for r in own_rows:
    {
        ${shared.evaluate(formula, r, [f"key.s{it}" for it in range(4)], f"scores{r}")}
        scores${r} = ${lib.lanes.each("float", four, shared.sees("{0}", f"end{r}") + " ? {1} : -INFINITY", "wanted", formula[-1].name)};
        ((__local float *)exchanged)[(own_row + ${r * teams}) * ${team} + member] =
            fmax(fmax(scores${r}.x, scores${r}.y), fmax(scores${r}.z, scores${r}.w));
    }
% endfor
    barrier(CLK_LOCAL_MEM_FENCE);
    <%call expr="stage('values', chunk, width, *((half_place, 'convert_half4(loaded * 0x1p-4f)') if mixes_halves else [f'staged[line * {width_vectors} + vector]']))">
        const int start = min(first_key + line, end_seen - 1) * values_row;
    </%call>
% for r in own_rows:
    {
        const float peak = ${peak_of}(exchanged + (own_row + ${r * teams}) * ${team // 4}, peak${r});
        const float kept = ${decay(f"peak{r} - peak")};
        const float4 whole = ${decay(f"scores{r} - peak")}, found = whole * unit;
    % if mixes_halves:
        ((__local half4 *)(shares + (own_row + ${r * teams}) * ${share_pitch}))[member] = convert_half4(whole);
    % else:
        shares[(own_row + ${r * teams}) * ${share_pitch} + member] = found;
    % endif
        peak${r} = peak;
        total${r} = mad(total${r}, kept, ${shared.sum_of("found")});
    % for v in own_vectors:
        mixed${r}_${v} *= kept;
    % endfor
    }
% endfor
    barrier(CLK_LOCAL_MEM_FENCE);
% if mixes_halves:
    ${mix_halves()}
% else:
    #pragma unroll 2
    for (int other = 0; other < ${team}; other++) {
% for r in own_rows:
        const float4 share${r} = shares[(own_row + ${r * teams}) * ${share_pitch} + other];
% endfor
% for key in range(4):
    % for v in own_vectors:
        const float4 value${key}_${v} = staged[(4 * other + ${key}) * ${width_vectors} + ${own_vector(v)}];
        % for r in own_rows:
        mixed${r}_${v} = mad((float4)(share${r}.s${key}), value${key}_${v}, mixed${r}_${v});
        % endfor
    % endfor
% endfor
    }
% endif
    barrier(CLK_LOCAL_MEM_FENCE);
}

% for r in own_rows:
((__local float *)exchanged)[(own_row + ${r * teams}) * ${team} + member] = total${r};
% endfor
barrier(CLK_LOCAL_MEM_FENCE);
% for r in own_rows:
if (first_row + own_row + ${r * teams} <= last_row) {
    const float4 totals = ${" + ".join(f"exchanged[(own_row + {r * teams}) * {team // 4} + {it}]" for it in range(team // 4))};
    const float total = ${shared.sum_of("totals")};
    ${shared.locate("start", "y", f"first_row + own_row + {r * teams}")}
    % for v in own_vectors:
    if (member + ${v} < ${width_vectors})
        ${shared.store("start", f"member + {v}", shared.normalized(four, f"mixed{r}_{v}", "total", zeroes_undefined), width, has_aligned_result)}
    % endfor
}
% endfor
