## Runs the steps of a script, one work-item for each core. CPUs only: it relies on their coherent memory.
##
## A step's work is cut into tickets. A worker draws from its own range of them first, which keeps its data in
## its own cache, and then from the others'. It only ever waits for tickets that a running worker holds, so
## nothing depends on the work-items being concurrent. The last worker to leave clears the counters.
##
## The parts of a batch are dealt out to lanes, each of which has its own activations and its own team of workers.
## A worker that has finished its lane helps in the others.

## From a pointer's two words: its slot, and its offset. A slot has a stride from part to part, and one from lane to lane.
<%def name="pointer(name)">
INLINE __global void *${name}(
    __global const ulong *addresses, __global const uint *strides, const size_t part, const size_t lane,
    __global const int *words)
{
    const int slot = words[0];
    return (__global void *)(size_t)(
        addresses[slot] + part * strides[2 * slot] + lane * strides[2 * slot + 1] + (uint)words[1]);
}
</%def>

## A kernel's body as a function of a range of work-items.
<%def name="routine(name, description)">
INLINE ${lib.program.body_head(f"{name}_item", description)}
{
${body_of(description)}
}

static __attribute__((noinline)) void ${name}(
    __global const ulong *addresses, __global const uint *strides, const size_t part, const size_t lane,
    __global const int *arguments, __local int16 *local_memory, const int ticket_start, const int ticket_end)
{
<% pointers = description.inputs + description.outputs %>\
% for index, (it, dtype) in enumerate(pointers):
    __global ${ctype(dtype)} *const ${it} =
        ${fn.relay.pointer()}(addresses, strides, part, lane, arguments + ${2 * index});
% endfor
<% word = 2 * len(pointers) %>\
% for it, dtype in description.scalars:
<% words = lib.memory.load("int", Lanes(dtype.itemsize // 4), f"arguments + {word}") %>\
    const ${ctype(dtype)} ${it} = as_${ctype(dtype)}(${words});
<% word += dtype.itemsize // 4 %>\
% endfor
    for (int item = ticket_start; item < ticket_end; item++)
        ${lib.program.body_call(f"{name}_item", description)}
}
</%def>

## The work-items from `start` to `end` of the step that has this header.
<%def name="run_items(name, members)">
static __attribute__((noinline)) void ${name}(
    __global const ulong *addresses, __global const uint *strides, const size_t part, const size_t lane,
    __global const int *headers, __global const int *header, __local int16 *local_memory, const int start, const int end)
{
    __global const int *const arguments = headers + header[2];
    switch (header[0]) {
% for index, member in enumerate(members):
    case ${index}:
        ${fn.relay.routine(member)}(addresses, strides, part, lane, arguments, local_memory, start, end);
        break;
% endfor
    }
}
</%def>

## After a while, offers the core to others: the worker that we wait for may need it.
<%def name="wait_a_moment(name)">
INLINE void ${name}(const uint waited)
{
#if defined(__x86_64__)
    __asm__ volatile("pause");
#ifdef __linux__
    long call = 24;  // sched_yield
    if (waited > 2048) __asm__ volatile("syscall" : "+a"(call) : : "rcx", "r11", "memory");
#endif
#elif defined(__aarch64__) && defined(__linux__)
    __asm__ volatile("yield");
    if (waited > 65536) __asm__ volatile("mov x8, #124\nsvc #0" : : : "x0", "x8", "memory");  // sched_yield
#endif
}
</%def>

## Whether a count reaches `goal` within that many moments.
<%def name="reaches(name)">
INLINE bool ${name}(__global int *count, const int goal, const uint moments)
{
    for (uint waited = 0; __atomic_load_n(count, __ATOMIC_ACQUIRE) < goal; waited++) {
        if (waited == moments) return false;
        ${fn.relay.wait_a_moment()}(waited);
    }
    return true;
}
</%def>

__global const int *const script = (__global const int *)(size_t)script_address;
__global const ulong *const addresses = (__global const ulong *)(size_t)addresses_address;
__global int *const counters = (__global int *)(size_t)counters_address;
const int parts = script[0], lanes = script[1], slots = script[2], team = (workers + lanes - 1) / lanes;
__global const uint *const strides = (__global const uint *)script + 3;
__global const int *const headers = script + 3 + 2 * slots;
<% run_items_here = fn.relay.run_items(members) %>\
if (workers == 1) {  // It has nobody to share with or wait for.
    for (int part = 0; part < parts; part++)
        for (__global const int *header = headers + 3 * first_step; header < headers + 3 * end_step; header += 3)
            if (header[1]) ${run_items_here}(addresses, strides, part, 0, headers, header, local_memory, 0, header[1]);
    return;
}
% if has_team:
// In each lane, a step has a count of finished tickets, and one of drawn tickets for each range.
const int step_words = (team + 1) * ${counter_words}, most_tickets = 32 * workers;
for (int visit = 0; visit < lanes; visit++) {
    const int lane = (item + visit) % lanes, own_range = item / lanes;
    // Counts go on from one lap to the next.
    for (int part = lane, lap = 0; part < parts; part += lanes, lap++) {
        for (int step = first_step; step < end_step; step++) {
            __global const int *const header = headers + 3 * step;
            __global int *const finished = counters + (step * lanes + lane + 1) * step_words;
            const int items = header[1], each = (items - 1) / most_tickets + 1, tickets = (items - 1) / each + 1;
            // Steps that cannot be shared go on one ticket, which spares the meetings between them.
            while (items == 1 && step + 1 < end_step && headers[3 * step + 4] <= 1) step++;
            // The next step's count of this worker's tickets, which another core may have cleared.
            ${fn.simd.prefetch(to_write=True)}(counters + ((step + 1) * lanes + lane + 1) * step_words + (own_range + 1) * ${counter_words});
            for (int turn = 0, range = own_range;; turn++, range = range + 1 < team ? range + 1 : 0) {
                __global int *const drawn = finished + (range + 1) * ${counter_words};
                const int first = (tickets * range + team - 1) / team;
                const int count = (tickets * (range + 1) + team - 1) / team - first;
                int own_finished = 0;
                // Drawing publishes nothing, and the step's inputs were acquired by the wait that ended the last.
                for (int seen; (seen = __atomic_load_n(drawn, __ATOMIC_RELAXED)) < (lap + 1) * count;) {
                    if (!__atomic_compare_exchange_n(drawn, &seen, seen + 1, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
                        continue;
                    const int start = (first + seen - lap * count) * each;
                    const int end = items - start < each ? items : start + each;
                    for (__global const int *own = header; own <= headers + 3 * step; own += 3)
                        if (own[1]) ${run_items_here}(addresses, strides, part, lane, headers, own, local_memory, start, end);
                    own_finished++;
                }
                // The additions form one release sequence. Whoever reads their total is ordered after every
                // ticket's writes, and after its reads too, so the next step may reuse their memory.
                if (own_finished) __atomic_fetch_add(finished, own_finished, __ATOMIC_RELEASE);
                // Helping pulls data out of another core's cache, so that core first gets a moment to finish.
                const uint patience = turn >= team - 1 ? UINT_MAX : turn == 0 && visit == 0 ? 64 : 0;
                if (${fn.relay.reaches()}(finished, (lap + 1) * tickets, patience)) break;
            }
        }
    }
}
// Each worker releases its uses of the counters, and the last acquires them all before it clears. The driver orders
// those plain stores before the next launch.
if (__atomic_add_fetch(counters, 1, __ATOMIC_ACQ_REL) == workers) {
    counters[0] = 0;
    const int end = (end_step * lanes + 1) * step_words;
    for (int at = (first_step * lanes + 1) * step_words; at < end; at += ${counter_words}) counters[at] = 0;
}
% endif
