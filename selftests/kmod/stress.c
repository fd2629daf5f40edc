// SPDX-License-Identifier: GPL-2.0
/*
 * stress SEED OPERATIONS: several threads do random things to a few traces on the same CPUs. The
 * seed fixes each thread's operations; how they interleave is up to the scheduler. It prints how
 * often each succeeded, and fails if the driver gives an undocumented error or is not clean at the
 * end.
 */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>

#include "support/support.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define NR_THREADS 4
#define NR_CONTROLS 4
#define NR_RINGS (2 * NR_CONTROLS) /* ring n is trace n / 2's, on CPU n % 2 */
#define NR_CHILDREN 6
#define RING (32 * KIB)

/* dup2() replaces these, so that one thread can close a file that another is using. */
#define FIRST_FD 100
#define CONTROL_FD(n) (FIRST_FD + (n))
#define RING_FD(n) (FIRST_FD + NR_CONTROLS + (n))
#define NOTICES_FD RING_FD(NR_RINGS)
#define SWITCH_FD (NOTICES_FD + 1)

struct worker {
	pthread_t thread;
	unsigned short plan[3]; /* picks the operations, whatever their outcomes are */
	unsigned short dice[3];
	long operations;
	struct ptmod_ring_control *control;
	void *data;
};

static pid_t children[NR_CHILDREN];
static struct ptmod_place stubs, marker;

static uint32_t below(struct worker *worker, uint32_t limit)
{
	return nrand48(worker->dice) % limit;
}

static bool one_in(struct worker *worker, uint32_t odds)
{
	return !below(worker, odds);
}

static int any_control(struct worker *worker)
{
	return CONTROL_FD(below(worker, NR_CONTROLS));
}

static int any_ring(struct worker *worker)
{
	return RING_FD(below(worker, NR_RINGS));
}

static pid_t any_child(struct worker *worker)
{
	return __atomic_load_n(&children[below(worker, NR_CHILDREN)], __ATOMIC_RELAXED) ?:
											  INT32_MAX;
}

/* Sometimes a byte after the size field becomes nonsense. */
static void garble(struct worker *worker, void *request, size_t size)
{
	while (one_in(worker, 4))
		((uint8_t *)request)[4 + below(worker, size - 4)] = below(worker, 256);
}

static int replace(int slot, int fd)
{
	if (fd < 0)
		return errno;
	must(dup2(fd, slot) == slot);
	close(fd);
	return 0;
}

static int unmap_ring(struct worker *worker)
{
	if (worker->control)
		must(!munmap(worker->control, PAGE));
	if (worker->data)
		must(!munmap(worker->data, RING));
	worker->control = NULL;
	worker->data = NULL;
	return 0;
}

static int open_ring(unsigned int n, bool by_node)
{
	int fd = by_node ? ring_open(nth_cpu(n % 2)) : ring_of(CONTROL_FD(n / 2), nth_cpu(n % 2));

	if (fd >= 0)
		must(!fcntl(fd, F_SETFL, O_NONBLOCK));
	return replace(RING_FD(n), fd);
}

static int renew_ring(struct worker *worker, unsigned int n)
{
	/* A ring takes one open file at a time. */
	replace(RING_FD(n), open("/dev/null", O_RDWR));
	unmap_ring(worker);
	return open_ring(n, one_in(worker, 4));
}

static int reopen_ring(struct worker *worker)
{
	return renew_ring(worker, below(worker, NR_RINGS));
}

/* Most traces are of tasks and on both CPUs, so that they take turns there. */
static int configure_one(struct worker *worker, unsigned int n)
{
	struct ptmod_config config = config_for(0);
	cpu_set_t cpus;
	pid_t child = any_child(worker);

	CPU_ZERO(&cpus);
	CPU_SET(nth_cpu(n), &cpus);
	if (!one_in(worker, 3))
		CPU_SET(nth_cpu(n + 1), &cpus);
	config.scope = one_in(worker, 4) ? PTMOD_SCOPE_CPU : below(worker, PTMOD_SCOPE_CPU);
	config.flags |= below(worker, 2) * PTMOD_F_ON_DEMAND;
	config.flags |= below(worker, 2) * PTMOD_F_WAITS;
	config.mode = below(worker, PTMOD_MODE_FLIGHT + 1);
	if (config.scope != PTMOD_SCOPE_CPU)
		config.flags |= below(worker, 2) * PTMOD_F_CHILDREN |
				below(worker, 2) * PTMOD_F_HOLD_FROZEN |
				below(worker, 2) * PTMOD_F_SYSCALLS |
				one_in(worker, 4) * PTMOD_F_NOTICES;
	if (one_in(worker, 5))
		config.flags |= PTMOD_F_KERNEL | below(worker, 2) * PTMOD_F_GUESTS;
	config.options = one_in(worker, 3) ? 1U << below(worker, 10) : 0;
	if (config.scope == PTMOD_SCOPE_CPU && one_in(worker, 2)) {
		config.flags |= PTMOD_F_TIMED_SWITCHES | below(worker, 2) * PTMOD_F_NOT_SELF;
		config.options |= PTMOD_OPT_MTC;
	}
	config.cpus = (uintptr_t)&cpus;
	config.cpus_size = sizeof(cpus);
	config.ring_size = RING;
	config.nr_records = PTMOD_MIN_RECORDS;
	config.flush_ms = 10 + below(worker, 1000);
	garble(worker, &config, sizeof(config));
	/* Only our own children may be made to wait, or nobody would be left to release them. */
	config.pid = child;
	if (config.mode != PTMOD_MODE_LOSSLESS &&
	    !(config.flags & (PTMOD_F_HOLD_FROZEN | PTMOD_F_NOTICES)) && one_in(worker, 2))
		config.pid = 0;
	return configure(CONTROL_FD(n), &config);
}

static int configure_any(struct worker *worker)
{
	return configure_one(worker, below(worker, NR_CONTROLS));
}

static int renew_trace(struct worker *worker)
{
	unsigned int n = below(worker, NR_CONTROLS);
	int error;

	/* Only when all have gone can a trace of CPUs get in, or perf's guard be dropped. */
	for (unsigned int i = one_in(worker, 8) ? 0 : NR_CONTROLS; i < NR_CONTROLS; i++)
		replace(CONTROL_FD(i), control_open());
	error = replace(CONTROL_FD(n), control_open());
	for (int tries = 0; tries < 4 && (!tries || error); tries++)
		error = configure_one(worker, n);
	renew_ring(worker, 2 * n);
	renew_ring(worker, 2 * n + 1);
	return error;
}

static int command(struct worker *worker)
{
	static const unsigned long numbers[] = {
		PTMOD_IOC_START,  PTMOD_IOC_START,     PTMOD_IOC_START,	     PTMOD_IOC_STOP,
		PTMOD_IOC_FLUSH,  PTMOD_IOC_SNAPSHOT,  PTMOD_IOC_RESUME,     PTMOD_IOC_RESUME,
		PTMOD_IOC_RESUME, PTMOD_IOC_THREAD_ON, PTMOD_IOC_THREAD_OFF,
	};
	unsigned long number = numbers[below(worker, COUNT_OF(numbers))];

	return request(any_control(worker), number, NULL);
}

static int query(struct worker *worker)
{
	static const unsigned long numbers[] = { PTMOD_IOC_GET_CAPS, PTMOD_IOC_GET_STATUS,
						 PTMOD_IOC_GET_VM };
	uint32_t words[64] = { below(worker, sizeof(words) + 1) };
	unsigned long number = numbers[below(worker, COUNT_OF(numbers))];

	garble(worker, words, sizeof(words));
	return request(any_control(worker), number, one_in(worker, 50) ? NULL : words);
}

static int add_task(struct worker *worker)
{
	struct ptmod_add_task add = { .size = sizeof(add), .pid = any_child(worker) };

	return request(any_control(worker), PTMOD_IOC_ADD_TASK, &add);
}

static struct ptmod_place any_place(struct worker *worker)
{
	if (one_in(worker, 3))
		return (struct ptmod_place){ .fd = -1, .start = (uintptr_t)marker_stub };
	return one_in(worker, 2) ? stubs : marker;
}

static int set_ranges(struct worker *worker)
{
	struct ptmod_ranges ranges = { .size = sizeof(ranges), .count = below(worker, 3) };

	for (uint32_t i = 0; i < ranges.count; i++) {
		ranges.ranges[i].place = any_place(worker);
		ranges.ranges[i].length = 1 + below(worker, PAGE);
		ranges.ranges[i].kind = one_in(worker, 4) ? PTMOD_RANGE_STOP : PTMOD_RANGE_FILTER;
	}
	garble(worker, &ranges, sizeof(ranges));
	return request(any_control(worker), PTMOD_IOC_SET_RANGES, &ranges);
}

static int set_triggers(struct worker *worker)
{
	struct ptmod_triggers triggers = { .size = sizeof(triggers),
					   .count = 1 + below(worker, 3) };

	for (uint32_t i = 0; i < triggers.count; i++) {
		triggers.triggers[i].kind = PTMOD_TRIGGER_ENTER + below(worker, 4);
		if (triggers.triggers[i].kind <= PTMOD_TRIGGER_SLOW_CALL)
			triggers.triggers[i].place = marker;
	}
	garble(worker, &triggers, sizeof(triggers));
	return request(any_control(worker), PTMOD_IOC_SET_TRIGGERS, &triggers);
}

static int use_switch(struct worker *worker)
{
	if (one_in(worker, 20))
		return replace(SWITCH_FD, ioctl(any_control(worker), PTMOD_IOC_OPEN_SWITCH, 0));
	return request(SWITCH_FD, one_in(worker, 3) ? PTMOD_IOC_THREAD_OFF : PTMOD_IOC_THREAD_ON,
		       NULL);
}

static int answer_notice(struct worker *worker)
{
	struct ptmod_notice notice = { .size = sizeof(notice) };

	if (one_in(worker, 5))
		return replace(NOTICES_FD, ioctl(any_control(worker), PTMOD_IOC_OPEN_NOTICES, 0));
	request(NOTICES_FD, PTMOD_IOC_GET_NOTICE, &notice);
	return request(NOTICES_FD, PTMOD_IOC_ANSWER_NOTICE, NULL);
}

/* Several traces should be under way most of the time. */
static int count_running(struct worker *worker)
{
	int running = 0;

	(void)worker;
	for (int n = 0; n < NR_CONTROLS; n++) {
		struct ptmod_status status = { .size = sizeof(status) };

		request(CONTROL_FD(n), PTMOD_IOC_GET_STATUS, &status);
		running += status.state == (PTMOD_STATE_CONFIGURED | PTMOD_STATE_STARTED);
	}
	return running > 1 ? 0 : EAGAIN;
}

static int map_ring(struct worker *worker)
{
	int fd = any_ring(worker);
	void *address;

	unmap_ring(worker);
	address = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, PTMOD_MMAP_CONTROL);
	if (address == MAP_FAILED)
		return errno;
	worker->control = address;
	address = mmap(NULL, RING, PROT_READ, MAP_SHARED, fd, PTMOD_MMAP_DATA);
	if (address == MAP_FAILED)
		return errno;
	worker->data = address;
	return 0;
}

static int move_tails(struct worker *worker)
{
	struct ptmod_ring_control *control = worker->control;

	if (!control)
		return ENXIO;
	control->data_tail = control->data_head;
	control->record_tail = control->record_head;
	if (one_in(worker, 10))
		garble(worker, control, sizeof(*control));
	poll_one(any_ring(worker), 0);
	return 0;
}

static int read_ring(struct worker *worker)
{
	char bytes[PAGE];
	size_t size = below(worker, sizeof(bytes));
	int fd = any_ring(worker);

	/* Reading a file that has no ring starts a trace, which keeps all others off that CPU. */
	if (!one_in(worker, 100) &&
	    mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, PAGE) == MAP_FAILED && errno != EINVAL)
		return errno;
	return read(fd, bytes, size) < 0 ? errno : 0;
}

static int poll_control(struct worker *worker)
{
	return poll_one(any_control(worker), 0) & POLLERR ? ENXIO : 0;
}

static int make_trace(struct worker *worker)
{
	count_up(0, below(worker, 30));
	if (one_in(worker, 10))
		call_marker();
	return 0;
}

static void *live_briefly(void *unused)
{
	count_up(0, 100);
	call_marker();
	return unused;
}

/* A child makes trace, threads and mappings, and holds the files that it inherited a while. */
static _Noreturn void live(struct worker *worker)
{
	pthread_t thread;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (one_in(worker, 4))
		sleep_ms(100);
	close_range(FIRST_FD, SWITCH_FD, 0);
	for (;; sleep_ms(200)) {
		live_briefly(NULL);
		if (one_in(worker, 20) && !pthread_create(&thread, NULL, live_briefly, NULL))
			pthread_detach(thread);
		if (one_in(worker, 20))
			munmap((void *)library_map(stubs.fd, NULL, PROT_READ | PROT_EXEC), PAGE);
		if (one_in(worker, 200))
			exec_and_count(100);
	}
}

/* Whoever takes a child out of the table owns it. */
static int swap_child(unsigned int n, pid_t successor, int signal)
{
	pid_t pid = __atomic_exchange_n(&children[n], successor, __ATOMIC_RELAXED);

	if (!pid)
		return ESRCH;
	must(!kill(pid, signal));
	if (signal != SIGKILL) {
		sleep_ms(1);
		must(!kill(pid, SIGKILL));
	}
	must(waitpid(pid, NULL, 0) == pid);
	return 0;
}

static int fork_child(struct worker *worker)
{
	pid_t pid = fork();

	must(pid >= 0);
	if (!pid)
		live(worker);
	swap_child(below(worker, NR_CHILDREN), pid, SIGKILL);
	return 0;
}

static int kill_child(struct worker *worker)
{
	int signal = one_in(worker, 3) ? SIGABRT : SIGKILL;

	return swap_child(below(worker, NR_CHILDREN), 0, signal);
}

static int plug_cpu(struct worker *worker)
{
	if (may_disrupt() && nr_online_cpus() > 1) {
		set_online(nth_cpu(1), false);
		command(worker);
		configure_any(worker);
		set_online(nth_cpu(1), true);
	}
	return 0;
}

/* Whatever waits for RCU or for a CPU is slow, and so is rare. */
static struct operation {
	const char *name;
	int (*run)(struct worker *worker);
	unsigned int weight;
	long tries;
	long successes;
} operations[] = {
	{ "command", command, 2500, 0, 0 },	   { "query", query, 1500, 0, 0 },
	{ "move tails", move_tails, 1500, 0, 0 },  { "make trace", make_trace, 1200, 0, 0 },
	{ "poll", poll_control, 800, 0, 0 },	   { "switch", use_switch, 700, 0, 0 },
	{ "read", read_ring, 400, 0, 0 },	   { "mmap", map_ring, 350, 0, 0 },
	{ "set ranges", set_ranges, 250, 0, 0 },   { "configure", configure_any, 265, 0, 0 },
	{ "reopen ring", reopen_ring, 200, 0, 0 }, { "add task", add_task, 120, 0, 0 },
	{ "munmap", unmap_ring, 70, 0, 0 },	   { "set triggers", set_triggers, 70, 0, 0 },
	{ "new trace", renew_trace, 25, 0, 0 },	   { "fork", fork_child, 30, 0, 0 },
	{ "kill", kill_child, 15, 0, 0 },	   { "hotplug", plug_cpu, 5, 0, 0 },
	{ "notice", answer_notice, 200, 0, 0 },	   { "see several", count_running, 100, 0, 0 },
};

static bool is_documented(int error)
{
	static const int errors[] = { 0,      E2BIG,  EAGAIN, EALREADY,	 EBADF,	 EBUSY,
				      EFAULT, EINVAL, ENODEV, ENOENT,	 ENOMEM, ENOSPC,
				      ENXIO,  EPERM,  ESRCH,  EOPNOTSUPP };

	for (size_t i = 0; i < COUNT_OF(errors); i++) {
		if (errors[i] == error)
			return true;
	}
	return false;
}

static void *work(void *argument)
{
	struct worker *worker = argument;
	unsigned int total = 0;

	for (size_t i = 0; i < COUNT_OF(operations); i++)
		total += operations[i].weight;
	while (worker->operations--) {
		struct operation *operation = operations;
		int error;

		for (long roll = nrand48(worker->plan) % total; roll >= operation->weight;
		     operation++)
			roll -= operation->weight;
		error = operation->run(worker);
		if (!is_documented(error))
			errx(1, "%s: %s", operation->name, strerror(error));
		__atomic_add_fetch(&operation->tries, 1, __ATOMIC_RELAXED);
		__atomic_add_fetch(&operation->successes, !error, __ATOMIC_RELAXED);
	}
	unmap_ring(worker);
	return NULL;
}

int main(int argc, char **argv)
{
	struct worker workers[NR_THREADS] = { 0 };
	struct session *session;

	if (argc != 3)
		errx(2, "usage: stress SEED OPERATIONS");
	must(!prctl(PR_SET_DUMPABLE, 0));
	stubs = place_in_program(digit_stubs);
	marker = place_in_program(marker_stub);
	for (int i = 0; i < NR_CONTROLS; i++)
		replace(CONTROL_FD(i), control_open());
	for (int i = 0; i < NR_RINGS; i++)
		must(!open_ring(i, true));
	for (int i = 0; i < 2 * NR_CHILDREN; i++)
		fork_child(&workers[0]);
	for (int i = 0; i < NR_THREADS; i++) {
		workers[i].dice[1] = i;
		workers[i].dice[2] = strtoul(argv[1], NULL, 10);
		memcpy(workers[i].plan, workers[i].dice, sizeof(workers[i].plan));
		workers[i].dice[0] = 1;
		workers[i].operations = strtol(argv[2], NULL, 10) / NR_THREADS;
		must(!pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	}
	for (int i = 0; i < NR_THREADS; i++)
		pthread_join(workers[i].thread, NULL);
	for (int i = 0; i < NR_CHILDREN; i++)
		swap_child(i, 0, SIGKILL);
	close_range(FIRST_FD, SWITCH_FD, 0);

	for (size_t i = 0; i < COUNT_OF(operations); i++)
		printf("%-12s %6ld tried, %6ld succeeded\n", operations[i].name,
		       operations[i].tries, operations[i].successes);
	await(all_is_free());
	session = session_trace(config_for(0), count_job, 1000);
	must(traced_whole(session, session->config.pid, 1000));
	return 0;
}
