// SPDX-License-Identifier: GPL-2.0
/*
 * overhead DRIVER WORKLOAD AMOUNT: runs a workload under a driver, with a reader that only
 * moves its tails. Prints the model's counts for it: kernel instructions, MSR accesses, context
 * switches and bytes of trace. It needs a machine with one CPU and iomem=relaxed.
 */
#include <err.h>
#include <sched.h>
#include <sys/syscall.h>

#include "userspace/ptmod-vm/protocol.h"
#include "support/perf.h"

#define RING PTMOD_DEFAULT_RING_SIZE
#define APIC_BASE 0xfee00000
#define APIC_TIMER (0x320 / 4)
#define APIC_TIMER_COUNT (0x380 / 4)
#define APIC_MASKED 0x10000

struct driver {
	const char *name;
	int (*start)(pid_t pid); /* returns the file to poll */
	void (*drain)(void);
	uint32_t flags; /* PTMOD_F_* */
};

static struct child partner;
static struct session *session;
static struct perf_ring perf;
static uint32_t more_flags;
static int there[2], back[2];

static int start_none(pid_t pid)
{
	(void)pid;
	return -1;
}

static void drain_none(void)
{
}

static int start_ptmod(pid_t pid)
{
	struct ptmod_config config = config_for(pid);

	config.flags |= PTMOD_F_CHILDREN | more_flags;
	config.ring_size = RING;
	session = session_start(config);
	return session->rings[0].fd;
}

/* Fifteen other tasks have traces too, and the partner takes its turns in one of them. */
static int start_ptmod_among_16(pid_t pid)
{
	struct ptmod_config config = config_for(partner.pid);

	config.flags |= more_flags;
	config.mode = PTMOD_MODE_FLIGHT;
	config.flush_ms = 60000;
	for (int i = 0; i < 15; i++) {
		session_start(config);
		config.pid = child_start(count_job, 0).pid;
	}
	return start_ptmod(pid);
}

/* The partner has a trace, and so the workload only passes the probes. */
static int start_ptmod_beside(pid_t pid)
{
	(void)pid;
	return start_ptmod(partner.pid);
}

static void drain_ptmod(void)
{
	struct ptmod_ring_control *control = session->rings[0].control;

	must(!control->gaps);
	control->data_tail = control->data_head;
	control->record_tail = control->record_head;
}

/* The driver alone, with the watermark of "perf record". Its trace cannot tell threads apart. */
static int start_bare_perf(pid_t pid)
{
	struct perf_event_attr attr = perf_pt_attr();

	attr.inherit = 1;
	attr.disabled = 0;
	attr.aux_watermark = RING / 4;
	perf = perf_map(perf_open(&attr, pid, nth_cpu(0)), RING);
	return perf.fd;
}

/* "perf record" adds records of context switches for that. */
static int start_perf_record(pid_t pid)
{
	struct perf_event_attr switches = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(switches),
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU,
		.inherit = 1,
		.exclude_kernel = 1,
		.sample_id_all = 1,
		.context_switch = 1,
	};
	int fd = start_bare_perf(pid);

	must(!ioctl(perf_open(&switches, pid, nth_cpu(0)), PERF_EVENT_IOC_SET_OUTPUT, fd));
	return fd;
}

/* Likewise: sixteen sessions of "perf record", of which two take turns. */
static int start_perf_record_among_16(pid_t pid)
{
	start_perf_record(partner.pid);
	for (int i = 0; i < 14; i++)
		start_perf_record(child_start(count_job, 0).pid);
	return start_perf_record(pid);
}

static void sample_tracepoint(const char *name, pid_t pid, int output)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.size = sizeof(attr),
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW,
	};
	char path[128], id[32] = "";
	FILE *file;

	snprintf(path, sizeof(path), "/sys/kernel/debug/tracing/events/%s/id", name);
	file = fopen(path, "r");
	must(file && fgets(id, sizeof(id), file));
	fclose(file);
	attr.config = atol(id);
	must(!ioctl(perf_open(&attr, pid, nth_cpu(0)), PERF_EVENT_IOC_SET_OUTPUT, output));
}

/* As with "-e raw_syscalls:*", which gives the same numbers as PTMOD_F_SYSCALLS. */
static int start_perf_syscalls(pid_t pid)
{
	int fd = start_perf_record(pid);

	sample_tracepoint("raw_syscalls/sys_enter", pid, fd);
	sample_tracepoint("raw_syscalls/sys_exit", pid, fd);
	return fd;
}

static void drain_perf(void)
{
	perf.page->aux_tail = perf.page->aux_head;
	perf.page->data_tail = perf.page->data_head;
}

static const struct driver drivers[] = {
	{ "none", start_none, drain_none, 0 },
	{ "ptmod", start_ptmod, drain_ptmod, PTMOD_F_WAITS },
	{ "ptmod-bare", start_ptmod, drain_ptmod, 0 },
	{ "ptmod-syscalls", start_ptmod, drain_ptmod, PTMOD_F_WAITS | PTMOD_F_SYSCALLS },
	{ "ptmod-beside", start_ptmod_beside, drain_ptmod, PTMOD_F_WAITS | PTMOD_F_SYSCALLS },
	{ "perf-record", start_perf_record, drain_perf, 0 },
	{ "ptmod-16", start_ptmod_among_16, drain_ptmod, PTMOD_F_WAITS },
	{ "perf-record-16", start_perf_record_among_16, drain_perf, 0 },
	{ "perf-bare", start_bare_perf, drain_perf, 0 },
	{ "perf-syscalls", start_perf_syscalls, drain_perf, 0 },
};

/* Ticks follow the host's clock, and would swamp the counts. */
static void mask_timer(bool masked)
{
	int fd = open("/dev/mem", O_RDWR | O_SYNC);
	volatile uint32_t *apic =
		mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, APIC_BASE);

	must(apic != MAP_FAILED);
	apic[APIC_TIMER] = (apic[APIC_TIMER] & ~APIC_MASKED) | (masked ? APIC_MASKED : 0);
	if (!masked)
		apic[APIC_TIMER_COUNT] = 1;
}

/* Nor must the kernel throttle the workload, or complain of slow NMIs. */
static void ignore_the_clock(void)
{
	must(!write_text("/proc/sys/kernel/sched_rt_runtime_us", "-1"));
	must(!write_text("/proc/sys/kernel/perf_cpu_time_max_percent", "0"));
	must(!write_text("/sys/kernel/debug/x86/nmi_longest_ns", "1000000000000"));
}

static void run_in_real_time(int priority)
{
	must(!sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ priority }));
}

static void ask_model(const char *question, char *answer)
{
	memset(answer, 0, HOST_CONTROL_SIZE);
	snprintf(answer, HOST_CONTROL_SIZE, "%s", question);
	must(!host_call(HOST_CONTROL, answer, HOST_CONTROL_SIZE));
}

static long growth(const char *before, const char *after, const char *counter)
{
	before = strstr(before, counter);
	after = strstr(after, counter);
	must(before && after);
	return strtol(after + strlen(counter), NULL, 10) -
	       strtol(before + strlen(counter), NULL, 10);
}

static void measure(void (*workload)(long), long amount)
{
	char before[HOST_CONTROL_SIZE], after[HOST_CONTROL_SIZE];

	workload(100);
	ask_model("count on", before);
	workload(amount);
	ask_model("count off", after);
	printf("%ld %ld %ld %ld\n", growth(before, after, "kernel_instructions"),
	       growth(before, after, "\nmsr_reads") + growth(before, after, "\nmsr_writes"),
	       growth(before, after, "context_switches"), growth(before, after, "trace_bytes"));
	fflush(stdout);
}

static void yield(long times)
{
	while (times--)
		sched_yield();
}

static void measure_switches(long amount)
{
	measure(yield, amount / 2);
}

static void ask(long times)
{
	for (char byte = 0; times--;)
		must(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1);
}

static void answer(long times)
{
	for (char byte; times--;)
		must(read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1);
}

/* Each switch begins a sleep, and ends one. */
static void measure_sleeps(long amount)
{
	measure(ask, amount / 2);
}

/* Its last three arguments change, which is the dearer case. */
static void call(long times)
{
	while (times--)
		syscall(SYS_getppid, 0, 0, 0, times, 0, 0);
}

static void measure_syscalls(long amount)
{
	measure(call, amount);
}

static void measure_numbers(long amount)
{
	measure(count_job, amount);
}

static const struct workload {
	const char *name;
	void (*measure)(long amount);
	void (*partner)(long times); /* or NULL */
} workloads[] = {
	{ "switches", measure_switches, yield },
	{ "sleeps", measure_sleeps, answer },
	{ "syscalls", measure_syscalls, NULL },
	{ "numbers", measure_numbers, NULL },
};

static const struct workload *find_workload(const char *name)
{
	for (size_t i = 0; i < sizeof(workloads) / sizeof(workloads[0]); i++) {
		if (!strcmp(name, workloads[i].name))
			return &workloads[i];
	}
	errx(2, "there is no workload '%s'", name);
}

static const struct driver *find_driver(const char *name)
{
	for (size_t i = 0; i < sizeof(drivers) / sizeof(drivers[0]); i++) {
		if (!strcmp(name, drivers[i].name))
			return &drivers[i];
	}
	errx(2, "there is no driver '%s'", name);
}

int main(int argc, char **argv)
{
	struct pollfd waiters[2] = { { .events = POLLIN }, { .events = POLLIN } };
	struct child workload;
	const struct driver *driver;
	const struct workload *job;
	int alive[2];

	if (argc != 4 || !on_model() || nr_online_cpus() != 1)
		errx(2, "usage, on one CPU of the model: overhead DRIVER WORKLOAD AMOUNT");
	driver = find_driver(argv[1]);
	job = find_workload(argv[2]);
	more_flags = driver->flags;
	must(!pipe(there) && !pipe(back));
	ignore_the_clock();
	run_in_real_time(1);
	/* Unless the partner is traced too, each switch starts the hardware or stops it. */
	partner = child_start(job->partner ?: yield, INT64_MAX);
	must(!pipe(alive));
	workload = child_start(job->measure, atol(argv[3]));
	close(alive[1]);
	waiters[0].fd = alive[0];
	waiters[1].fd = driver->start(workload.pid);
	run_in_real_time(2);

	mask_timer(true);
	if (job->partner)
		child_go(&partner);
	child_go(&workload);
	while (poll(waiters, 2, -1) > 0 && !waiters[0].revents && !(waiters[1].revents & POLLHUP))
		driver->drain();
	mask_timer(false);
	child_kill(&partner);
	return child_wait(&workload) != 0;
}
