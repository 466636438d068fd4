## A work-group takes `height` queries through a `span` of the keys, which it reads where they lie, as vectors.
## A chunk has a key for each work-item. Each team keeps an online softmax of its own keys, and the teams are
## merged at the end. If the span is not all the keys, the outcome goes to `found`, for gpu_merge.cl.mako.
<%
    shared, four, after = lib["attention/rows"], Lanes(4), lib.memory.after
    Q, K, V = (ctype(dtypes[name]) for name in ("queries", "keys", "values"))
    height, team, teams = shape
    members, depth_vectors, width_vectors = team * teams, depth // 4, width // 4
    own_rows, own_vectors = range(height), range(0, width_vectors, team)
    decay, peak_of = shared.decay, fn["attention/rows"].peak_of
%>\
__local float4 asked[${height}][${depth_vectors}], products[${height}][${members}];
__local float4 scores[${height}][${members // 4}], shares[${height}][${members // 4}];
__local float4 mixtures[${height}][${teams}][${width_vectors}], peaks[${height}][${teams // 4}];
__local float totals[${height}][${teams}];

${lib.index.split("first + (int)get_group_id(0)", "parts", "all_row_tiles", "part")}
${lib.index.split("all_row_tiles", "row_tiles", "matrix", "row_tile")}
const int own = get_local_id(0), member = (uint)own % ${team}, own_team = (uint)own / ${team};
const int quarter = (uint)own % 4, quartet = (uint)own / 4;
const int first_row = matrix * rows + row_tile * ${height};
${shared.find_seen("first_row", f"first_row + {height - 1}")}
const int last_key = min((part + 1) * span, end_seen) - 1;
${shared.find_matrix()}
for (uint at = own; at < ${height * depth_vectors}; at += ${members}) {
    ${shared.locate("start", "queries", f"first_row + (int)(at / {depth_vectors})")}
<% pointer = after(Q, "queries", f"start + 4 * (at % {depth_vectors})") %>\
    asked[at / ${depth_vectors}][at % ${depth_vectors}] = ${lib.memory.load_wide("queries", four, pointer, aligned=True)} * query_scale;
}
% for r in own_rows:
${shared.locate_masks(formula, r, f"first_row + {r}")}
${shared.start_row(r, f"first_row + {r}", "part == 0 && own_team == 0")}
float4 ${", ".join(f"mixed{r}_{v} = 0.0f" for v in own_vectors)};
% endfor
barrier(CLK_LOCAL_MEM_FENCE);

// Shares count in this unit, so that the sums stay within the values' own range.
const float unit = 1.0f / length;
for (int first_key = ${"max(part * span, first_seen)" if "window" in dtypes else "part * span"}; first_key <= last_key; first_key += ${members}) {
    // Four neighbours share each of four keys, so that they read whole cache lines.
% for key in range(4):
<% start = f"min(first_key + quartet + {key * members // 4}, last_key) * keys_row + 4 * quarter" %>\
    __global const ${K} *key${key} = ${after(K, "keys", start)};
% endfor
    float4 ${", ".join(f"sums{r} = 0.0f" for r in own_rows)};
    #pragma unroll ${4 if target.has_spare_registers else 1}
    for (int vector = 0; vector < ${depth_vectors}; vector += 4)
        if (${f"vector + quarter < {depth_vectors}" if depth_vectors % 4 else "true"}) {
% for r in own_rows:
            const float4 query${r} = asked[${r}][vector + quarter];
% endfor
% for key in range(4):
            const float4 loaded${key} = ${lib.memory.load_wide("keys", four, f"key{key}", aligned=True)};
            key${key} = ${after(K, f"key{key}", 16)};
    % for r in own_rows:
        % for lane in range(4):
            sums${r}.s${key} = mad(query${r}.s${lane}, loaded${key}.s${lane}, sums${r}.s${key});
        % endfor
    % endfor
% endfor
        }
% for r in own_rows:
    % for key in range(4):
    ((__local float *)products[${r}])[own + ${key * members}] = sums${r}.s${key};
    % endfor
% endfor
    barrier(CLK_LOCAL_MEM_FENCE);
    const int key = min(first_key + own, last_key);
% for r in own_rows:
    float score${r};
    {
        const float4 quarters = products[${r}][own];
        ${shared.evaluate(formula, r, ["key"], shared.sum_of("quarters"))}
        ((__local float *)scores[${r}])[own] = score${r} = first_key + own <= last_key${f" && {shared.sees('key', f'end{r}')}" if "ends" in dtypes else ""} ? ${formula[-1].name} : -INFINITY;
    }
% endfor
    barrier(CLK_LOCAL_MEM_FENCE);
% for r in own_rows:
    {
        const float peak = ${peak_of(team // 4)}(scores[${r}] + own_team * ${team // 4}, peak${r});
        const float kept = ${decay(f"peak{r} - peak")};
        ((__local float *)shares[${r}])[own] = ${decay(f"score{r} - peak")} * unit;
        peak${r} = peak;
        total${r} *= kept;
    % for v in own_vectors:
        mixed${r}_${v} *= kept;
    % endfor
    }
% endfor
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll ${team // 4 if target.has_spare_registers else 1}
    for (int at = 0; at < ${team // 4}; at++) {
% for r in own_rows:
        const float4 share${r} = shares[${r}][own_team * ${team // 4} + at];
        total${r} += ${shared.sum_of(f"share{r}")};
% endfor
% for key in range(4):
        const int start${key} = min(first_key + own_team * ${team} + 4 * at + ${key}, last_key) * values_row;
    % for v in own_vectors:
<% pointer = after(V, "values", f"start{key} + 4 * min(member + {v}, {width_vectors - 1})") %>\
        const float4 value${key}_${v} = ${lib.memory.load_wide("values", four, pointer, aligned=True)};
        % for r in own_rows:
        mixed${r}_${v} = mad((float4)(share${r}.s${key}), value${key}_${v}, mixed${r}_${v});
        % endfor
    % endfor
% endfor
    }
}

% for r in own_rows:
if (member == 0) ((__local float *)peaks[${r}])[own_team] = peak${r};
% endfor
barrier(CLK_LOCAL_MEM_FENCE);
% for r in own_rows:
{
    const float kept = ${decay(f"peak{r} - {peak_of(teams // 4)}(peaks[{r}], peak{r})")};
    if (member == 0) totals[${r}][own_team] = total${r} * kept;
    % for v in own_vectors:
    if (member + ${v} < ${width_vectors}) mixtures[${r}][own_team][member + ${v}] = mixed${r}_${v} * kept;
    % endfor
}
% endfor
barrier(CLK_LOCAL_MEM_FENCE);
for (uint at = own; at < ${height * width_vectors}; at += ${members}) {
    const int row = at / ${width_vectors}, vector = at % ${width_vectors};
    float4 mixed = 0.0f;
    float total = 0.0f;
    #pragma unroll 4
    for (int other = 0; other < ${teams}; other++) {
        mixed += mixtures[row][other][vector];
        total += totals[row][other];
    }
% if "found" in dtypes:
    __global float4 *const place = (__global float4 *)found + ((first_row + row) * parts + part) * ${width_vectors + 1};
    place[vector] = mixed;
    if (vector == 0) place[${width_vectors}] = (float4)(${peak_of(teams // 4)}(peaks[row], -FLT_MAX), total, 0.0f, 0.0f);
% else:
    ${shared.locate("start", "y", "first_row + row")}
    ${shared.store("start", "vector", shared.normalized(four, "mixed", "total", zeroes_undefined), width, has_aligned_result)}
% endif
}
