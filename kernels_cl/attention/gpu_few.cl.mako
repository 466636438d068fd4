## A work-group takes `height` queries through a `span` of the keys, which it reads where they lie, as vectors.
## A chunk has `turns` keys for each work-item. Each team keeps an online softmax of its own keys, and the teams
## are merged at the end. If the span is not all the keys, the outcome goes to `found`, for gpu_merge.cl.mako.
<%!
    from functools import reduce
%>\
<%
    shared, four, after = lib["attention/rows"], Lanes(4), lib.memory.after
    Q, K, V = (ctype(dtypes[name]) for name in ("queries", "keys", "values"))
    height, team, teams, turns = shape
    members, depth_vectors, width_vectors = team * teams, depth // 4, width // 4
    own_rows, own_vectors = range(height), range(0, width_vectors, team)
    decay, peak_of = shared.decay, fn["attention/rows"].peak_of
    T = Lanes(turns)

    def each_of(vector):
        return [lib.lanes.one(turns, vector, it) for it in range(turns)]
%>\
## Declares the pointers `<name>0` to `<name>3`, to a `vector` of four keys from `first` on. Spare ones repeat the last.
<%def name="point_at_rows(name, first, vector)">
<% T = ctype(dtypes[name]) %>\
__global const ${T} *${name}0 = ${after(T, name, f"min({first}, last_key) * {name}_row + 4 * {vector}")};
% for key in range(1, 4):
__global const ${T} *${name}${key} = ${after(T, f"{name}{key - 1}", f"last_key - ({first}) >= {key} ? {name}_row : 0")};
% endfor
</%def>\
__local float4 asked[${height}][${depth_vectors}], products[${height}][${turns * members}];
__local float4 scores[${height}][${members // 4}], shares[${height}][${turns * members // 4}];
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
for (int first_key = ${"max(part * span, first_seen)" if "window" in dtypes else "part * span"}; first_key <= last_key; first_key += ${turns * members}) {
    const int remaining = min(last_key + 1 - first_key, ${turns * members});
    // Four neighbours share each of four keys, so that they read whole cache lines.
    #pragma unroll 1
    for (int at = 4 * quartet; at < remaining; at += ${members}) {
        ${point_at_rows("keys", "first_key + at", "quarter")}
        float4 ${", ".join(f"sums{r} = 0.0f" for r in own_rows)};
        #pragma unroll ${4 if target.has_spare_registers else 1}
        for (int vector = 0; vector < ${depth_vectors}; vector += 4)
            if (${f"vector + quarter < {depth_vectors}" if depth_vectors % 4 else "true"}) {
% for r in own_rows:
                const float4 query${r} = asked[${r}][vector + quarter];
% endfor
% for key in range(4):
                const float4 loaded${key} = ${lib.memory.load_wide("keys", four, f"keys{key}", aligned=True)};
                keys${key} = ${lib.memory.stepped(K, f"keys{key}", "next_keys", 16)};
    % for r in own_rows:
        % for lane in range(4):
                sums${r}.s${key} = mad(query${r}.s${lane}, loaded${key}.s${lane}, sums${r}.s${key});
        % endfor
    % endfor
% endfor
            }
% for r in own_rows:
        products[${r}][at + quarter] = sums${r};
% endfor
${"        break;" if turns == 1 else ""}
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    // A work-item scores `turns` neighbouring keys among those of its quartet.
    const uint own_four = 4 * quartet + (uint)quarter * ${turns} / 4 * ${members}, own_place = (uint)quarter * ${turns} % 4;
    const uint own_sums = (4 * own_four + own_place) / ${turns};
    const int${T} wanted = first_key + (int)(own_four + own_place) + (int${T})(${", ".join(map(str, range(turns)))});
    const int${T} key = min(wanted, (int${T})(last_key));
% for r in own_rows:
    float${T} score${r};
    {
<% quarters = [f"((__local float{T} *)products[{r}])[own_sums + {4 * it // turns}]" for it in range(4)] %>\
        const float${T} product = (${quarters[0]} + ${quarters[1]}) + (${quarters[2]} + ${quarters[3]});
        ${shared.evaluate(formula, r, each_of("key"), "product")}
<% is_seen = "{0} <= last_key" + (" && " + shared.sees("{0}", f"end{r}") if "ends" in dtypes else "") %>\
        score${r} = ${lib.lanes.each("float", T, is_seen + " ? {1} : -INFINITY", "wanted", formula[-1].name)};
        ((__local float *)scores[${r}])[own] = ${reduce("fmax({}, {})".format, each_of(f"score{r}"))};
    }
% endfor
    barrier(CLK_LOCAL_MEM_FENCE);
% for r in own_rows:
    {
        const float peak = ${peak_of(team // 4)}(scores[${r}] + own_team * ${team // 4}, peak${r});
        const float kept = ${decay(f"peak{r} - peak")};
        ((__local float${T} *)shares[${r}])[(own_four + own_place) / ${turns}] = ${decay(f"score{r} - peak")} * unit;
        peak${r} = peak;
        total${r} *= kept;
    % for v in own_vectors:
        mixed${r}_${v} *= kept;
    % endfor
    }
% endfor
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll 1
    for (int start = own_team * ${team}; start < remaining; start += ${members}) {
        #pragma unroll ${team // 4 if target.has_spare_registers else 1}
        for (int at = 0; at < ${team // 4}; at++) {
% for r in own_rows:
            const float4 share${r} = shares[${r}][(uint)start / 4 + at];
            total${r} += ${shared.sum_of(f"share{r}")};
% endfor
            ${point_at_rows("values", "first_key + start + 4 * at", f"min(member, {width_vectors - 1})")}
% for key in range(4):
    % for v in own_vectors:
        % if v and v + team <= width_vectors:
            values${key} = ${lib.memory.stepped(V, f"values{key}", "next_values", 4 * team)};
        % elif v:
            values${key} = ${after(V, f"values{key}", f"member + {v} < {width_vectors} ? {4 * team} : 0")};
        % endif
            const float4 value${key}_${v} = ${lib.memory.load_wide("values", four, f"values{key}", aligned=True)};
        % for r in own_rows:
            mixed${r}_${v} = mad((float4)(share${r}.s${key}), value${key}_${v}, mixed${r}_${v});
        % endfor
    % endfor
% endfor
        }
${"        break;" if turns == 1 else ""}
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
    if (${"true" if v + team <= width_vectors else f"member + {v} < {width_vectors}"}) mixtures[${r}][own_team][member + ${v}] = mixed${r}_${v} * kept;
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
