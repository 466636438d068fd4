## Lets the calling thread run a relay, with helper threads that stay awake for a moment after each run.
## runtime/pocl/crew.py fills the records, and calls `lead` and `help` itself. The kernel is never launched.
##
## The leader opens a door, runs the relay, closes the door and waits for whoever came in. It needs no helper to come.
## The door is one word: the number of the run, whether it is open, and how many helpers have come and left.
<%!
    X86_ARGUMENTS = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")

    def clobbered(*registers):
        return ", ".join(f'"{it}"' for it in (*registers, "cc", "memory"))

    def quoted(instructions):
        return " ".join('"' + it + r'\n"' for it in instructions)
%>

## What the leader and the helpers both need. These three defs are written once, and so choose their own names.
<%def name="common(_, layouts)">
% for record, fields in layouts:
typedef struct { long ${", ".join(fields)}; } ${record};
% endfor

#define AT(Type, address) ((__global Type *)(size_t)(address))
#define PEEK(word) __atomic_load_n(&(word), __ATOMIC_RELAXED)
#define POKE(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELAXED)

enum { CAME = 1, LEFT = 1 << 14, OPEN = 1 << 28, NEXT_RUN = 1 << 29 };  // The units of the door's state.

// In nanoseconds.
enum {
    LINGER = 250000,  // Helpers wait so long for the next run, and runs that are closer together make a streak.
    EAGER = 20000,  // After so much of that, they offer their cores to others.
    FIRST_CREDIT = 1000000,  // What helping may lose before it has gained anything: waking can take that long.
    MOST_CREDIT = 8000000,
    PAUSE = 50000000
};
enum { TIMED_RUNS = 4 };  // That an order makes alone, of which the fastest counts.

// OpenCL C has no pointers to functions. This calls words[0], with the eight words after it as its arguments.
static __attribute__((noinline)) int call(const long *words)
{
    long result = (size_t)words;
#ifdef __x86_64__
    __asm__ volatile(
        "mov %%rsp, %%r12\nsub $128, %%rsp\nand $-16, %%rsp\npushq 64(%0)\npushq 56(%0)\n"
        ${quoted(f"mov {8 + 8 * at}(%0), %%{it}" for at, it in enumerate(X86_ARGUMENTS))}
        "call *(%0)\nmov %%r12, %%rsp"
        : "+a"(result) : : ${clobbered(*X86_ARGUMENTS, "r10", "r11", "r12", *(f"xmm{it}" for it in range(16)))});
#else
    __asm__ volatile(
        ${quoted(f"ldp x{it}, x{it + 1}, [%0, #{8 + 8 * it}]" for it in range(0, 8, 2))}
        "ldr x16, [%0]\nblr x16\nmov %0, x0"
        : "+r"(result) : : ${clobbered(*(f"x{it}" for it in (*range(19), 30)), *(f"v{it}" for it in range(32)))});
#endif
    return result;
}

INLINE int call_with(const long function, const long first, const long second)
{
    const long words[9] = {function, first, second};
    return call(words);
}

INLINE int call_on(const long function, const long object)
{
    return call_with(function, object, 0);
}

INLINE long now(__global const Crew *crew)
{
    volatile long time[2];
    call_with(crew->clock_gettime, 1, (size_t)time);  // CLOCK_MONOTONIC
    return time[0] * 1000000000L + time[1];
}

INLINE void run_relay(__global const Order *order, const int rank, const int workers, const long scratch)
{
    const long words[] = {
        order->relay, rank, scratch, order->script, order->addresses, order->counters, order->first_step, order->end_step,
        workers};
    call(words);
}

// Ranks are counted from the leader's seat. Each worker wakes two others, so that none makes many system calls.
INLINE void wake_after(__global const Crew *crew, const int leader, const int rank, const int workers)
{
    for (int next = 2 * rank + 1; next <= 2 * rank + 2 && next < workers; next++) {
        __global Seat *const seat = AT(Seat, crew->seats) + (leader + next) % (int)crew->size;
        if (__atomic_load_n(&seat->is_asleep, __ATOMIC_SEQ_CST) && __atomic_exchange_n(&seat->is_asleep, 0, __ATOMIC_SEQ_CST))
            call_on(crew->sem_post, seat->semaphore);
    }
}

// Gives the thread's earlier mode. Its own code may have chosen another rounding, or to flush subnormals.
INLINE ulong set_float_mode(const ulong mode)
{
#if defined(__x86_64__)
    uint before, wanted = mode ^ 0x1f80;
    __asm__ volatile("stmxcsr %0" : "=m"(before));
    if ((before ^ wanted) & ~0x3fu) __asm__ volatile("ldmxcsr %0" : : "m"(wanted));
    return before ^ 0x1f80;
#else
    ulong before;
    __asm__ volatile("mrs %0, fpcr" : "=r"(before));
    if (before != mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode));
    return before;
#endif
}
</%def>

<%def name="leader(_)">
// Callers get the crew in the order in which they ask. A mutex would let the one that has just left overtake a sleeper.
INLINE bool takes_turn(__global const Crew *crew, const bool may_wait)
{
    __global Turns *const turns = AT(Turns, crew->turns);
    long own = __atomic_load_n(&turns->served, __ATOMIC_ACQUIRE);
    if (__atomic_compare_exchange_n(&turns->asked, &own, own + 1, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) return true;
    if (!may_wait) return false;
    own = __atomic_fetch_add(&turns->asked, 1, __ATOMIC_SEQ_CST);
    call_on(crew->pthread_mutex_lock, crew->mutex);
    while (__atomic_load_n(&turns->served, __ATOMIC_SEQ_CST) != own)
        call_with(crew->pthread_cond_wait, crew->condition, crew->mutex);
    call_on(crew->pthread_mutex_unlock, crew->mutex);
    return true;
}

INLINE void end_turn(__global const Crew *crew)
{
    __global Turns *const turns = AT(Turns, crew->turns);
    const long served = __atomic_add_fetch(&turns->served, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&turns->asked, __ATOMIC_SEQ_CST) == served) return;
    call_on(crew->pthread_mutex_lock, crew->mutex);
    call_on(crew->pthread_cond_broadcast, crew->condition);
    call_on(crew->pthread_mutex_unlock, crew->mutex);
}

static __attribute__((noinline)) void run_together(__global const Crew *crew, __global const Order *order)
{
    __global const Seat *const seats = AT(Seat, crew->seats);
    __global Door *const door = AT(Door, crew->door);
    const int workers = order->workers, core = call_on(crew->sched_getcpu, 0);
    int leader = PEEK(door->leader);
    // The helper that is pinned to our core stays asleep.
    for (int seat = 0; seat < crew->size && seats[leader].core != core; seat++)
        if (seats[seat].core == core) leader = seat;
    POKE(door->order, (size_t)order);
    POKE(door->leader, leader);
    POKE(door->workers, workers);
    __atomic_store_n(&door->state, (PEEK(door->state) / NEXT_RUN + 1) * NEXT_RUN + OPEN, __ATOMIC_SEQ_CST);
    wake_after(crew, leader, 0, workers);
    run_relay(order, 0, workers, seats[leader].scratch);
    const int came = __atomic_sub_fetch(&door->state, OPEN, __ATOMIC_RELAXED) % LEFT;
    for (uint waited = 0; __atomic_load_n(&door->state, __ATOMIC_ACQUIRE) % OPEN / LEFT < came; waited++)
        ${fn.relay.wait_a_moment()}(waited);
    // The relay clears its counters once every worker has passed through.
    for (int absent = workers - 1 - came; absent; absent--) run_relay(order, 0, workers, seats[leader].scratch);
}

// A short run ends before a sleeping helper arrives, so only a streak of them can gain. Whether it does depends on
// how far apart the cores are, how equal, and how busy. So it is timed, and after a loss the helpers get a pause.
INLINE void run_short(__global const Crew *crew, __global Order *order)
{
    __global Streak *const streak = AT(Streak, crew->streak);
    const long start = now(crew);
    if (start - streak->last_end > LINGER && PEEK(streak->helped_from) < start + LINGER) {
        POKE(streak->helped_from, start + LINGER);
        streak->credit = FIRST_CREDIT;
    }
    const bool is_helped = start > PEEK(streak->helped_from) && order->timed_runs == TIMED_RUNS;
    if (is_helped)
        run_together(crew, order);
    else
        run_relay(order, 0, 1, order->scratch);
    const long duration = (streak->last_end = now(crew)) - start;
    if (is_helped) {
        const long credit = streak->credit + order->time_alone - duration;
        streak->credit = credit < 0 ? FIRST_CREDIT : credit < MOST_CREDIT ? credit : MOST_CREDIT;
        if (credit < 0) POKE(streak->helped_from, streak->last_end + PAUSE);
    } else {
        if (!order->timed_runs || duration < order->time_alone) order->time_alone = duration;
        order->timed_runs += order->timed_runs < TIMED_RUNS;
    }
}

__attribute__((noinline)) void __wrap_lead(__global Order *order)
{
    __global const Crew *const crew = AT(Crew, order->crew);
    const ulong float_mode = set_float_mode(0);
    if (order->workers == 1) {
        run_relay(order, 0, 1, order->scratch);
    } else if (!takes_turn(crew, !order->is_short)) {
        // Other threads have work for the other cores.
        POKE(AT(Streak, crew->streak)->helped_from, now(crew) + PAUSE);
        run_relay(order, 0, 1, order->scratch);
    } else {
        if (order->is_short)
            run_short(crew, order);
        else
            run_together(crew, order);
        end_turn(crew);
    }
    set_float_mode(float_mode);
}
</%def>

<%def name="helper(_)">
// Whether it has taken part in the run that the door's `state` tells of.
INLINE bool joins(__global const Crew *crew, __global const Seat *seat, long state)
{
    __global Door *const door = AT(Door, crew->door);
    const long run = state / OPEN;
    const int leader = PEEK(door->leader), workers = PEEK(door->workers), size = crew->size;
    const int rank = ((int)(seat - AT(Seat, crew->seats)) + size - leader) % size;
    if (!(state & OPEN) || rank == 0 || rank >= workers) return false;
    while (!__atomic_compare_exchange_n(&door->state, &state, state + CAME, true, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED))
        if (state / OPEN != run) return false;
    wake_after(crew, leader, rank, workers);
    run_relay(AT(Order, PEEK(door->order)), rank, workers, seat->scratch);
    __atomic_add_fetch(&door->state, LEFT, __ATOMIC_RELEASE);
    return true;
}

__attribute__((noinline)) void __wrap_help(__global Seat *seat)
{
    __global const Crew *const crew = AT(Crew, seat->crew);
    __global Door *const door = AT(Door, crew->door);
    set_float_mode(0);
    for (long seen = 0, idle_since = 0;;) {
        const long state = __atomic_load_n(&door->state, __ATOMIC_ACQUIRE);
        if (state / NEXT_RUN != seen) {
            seen = state / NEXT_RUN;
            if (joins(crew, seat, state)) idle_since = now(crew);
            continue;
        }
        const long idle = now(crew) - idle_since;
        if (idle < LINGER) {
            ${fn.relay.wait_a_moment()}(idle < EAGER ? 0 : UINT_MAX);
            continue;
        }
        // Either we see a door that opens meanwhile, or its leader sees that we sleep.
        __atomic_store_n(&seat->is_asleep, 1, __ATOMIC_SEQ_CST);
        if (__atomic_load_n(&door->state, __ATOMIC_SEQ_CST) / NEXT_RUN == seen) call_on(crew->sem_wait, seat->semaphore);
        POKE(seat->is_asleep, 0);
        idle_since = now(crew);
    }
}
</%def>
<% fn.crew.common(layouts), fn.crew.leader(), fn.crew.helper() %>\
// PoCL keeps only the functions that a kernel calls.
if (order) __wrap_lead(AT(Order, order));
else __wrap_help(AT(Seat, seat));
