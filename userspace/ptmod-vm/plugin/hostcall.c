// SPDX-License-Identifier: GPL-2.0
/* Serves the guest's agent and ptlog. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "model.h"

/* The launcher passes the command's streams as these descriptors. */
enum {
	FD_STDOUT = 3,
	FD_STDERR,
	FD_STDIN
};

#define MOST_BYTES 65536
#define FAILED UINT64_MAX

struct session session;

static const char *const counter_names[COUNTERS] = {
	[COUNT_USER] = "user_instructions",    [COUNT_KERNEL] = "kernel_instructions",
	[COUNT_GUEST] = "guest_instructions",  [COUNT_TRACED] = "traced_instructions",
	[COUNT_RDMSR] = "msr_reads",	       [COUNT_WRMSR] = "msr_writes",
	[COUNT_PT_RDMSR] = "pt_msr_reads",     [COUNT_PT_WRMSR] = "pt_msr_writes",
	[COUNT_SWITCHES] = "context_switches", [COUNT_EVENTS] = "interrupts_and_faults",
	[COUNT_BYTES] = "trace_bytes",	       [COUNT_PMIS] = "pmis",
	[COUNT_LOST_PMIS] = "lost_pmis",       [COUNT_STOPS] = "topa_stops",
	[COUNT_OVERFLOWS] = "overflows",       [COUNT_PTWRITES] = "ptwrites",
	[COUNT_STRAY_NMIS] = "stray_nmis",
};

void write_number(const char *path, uint64_t number)
{
	FILE *file = fopen(path, "we");

	if (!file || fprintf(file, "%" PRIu64 "\n", number) < 0 || fclose(file))
		g_error("cannot write %s: %s", path, g_strerror(errno));
}

static uint64_t read_input(struct cpu *cpu, uint64_t address, size_t size)
{
	struct pollfd input = { .fd = FD_STDIN, .events = POLLIN };
	uint8_t bytes[MOST_BYTES];
	ssize_t got;

	if (!session.has_input)
		return 0;
	if (!size || poll(&input, 1, 0) <= 0)
		return FAILED;
	got = read(FD_STDIN, bytes, MIN(size, sizeof(bytes)));
	return got > 0 && virtual_write(cpu, address, bytes, got) ? got : 0;
}

static uint64_t write_output(struct cpu *cpu, int fd, uint64_t address, size_t size)
{
	struct pollfd output = { .fd = fd, .events = POLLOUT };
	uint8_t bytes[MOST_BYTES];

	if (size > sizeof(bytes) || !virtual_read(cpu, address, bytes, size))
		return FAILED;
	for (size_t done = 0; done < size;) {
		ssize_t written = write(fd, bytes + done, size - done);

		if (written >= 0)
			done += written;
		else if (errno == EAGAIN || errno == EINTR)
			poll(&output, 1, -1);
		else
			return FAILED;
	}
	return size;
}

static void show_counters(GString *answer)
{
	for (int id = 0; id < COUNTERS; id++) {
		uint64_t sum = 0;

		for (unsigned int i = 0; i < cpu_count; i++)
			sum += cpus[i].counts[id];
		g_string_append_printf(answer, "%s %" PRIu64 "\n", counter_names[id], sum);
	}
}

static void show_cpus(GString *answer)
{
	for (unsigned int i = 0; i < cpu_count; i++) {
		const struct msrs *msr = &cpus[i].msr;

		g_string_append_printf(answer,
				       "cpu%u tracing=%d ctl=%#" PRIx64 " status=%#" PRIx64
				       " base=%#" PRIx64 " mask=%#" PRIx64
				       " global_status=%#" PRIx64 "\n",
				       i, tracing(&cpus[i]), msr->ctl, msr->status,
				       msr->output_base, msr->output_mask, cpus[i].pmu.status);
	}
}

/* The request is two digits, for all tasks and for memory accesses, then a task's name. */
static bool start_log(const char *request, GString *answer)
{
	if (strlen(request) < 2 || !log_start()) {
		g_string_append(answer, "cannot start the log");
		return false;
	}
	watch.all_tasks = request[0] == '1';
	if (watch.memory != (request[1] == '1')) {
		watch.memory = !watch.memory;
		plugin_retranslate();
	}
	g_strlcpy(watch.name, request + 2, sizeof(watch.name));
	watch.log = true;
	return true;
}

static bool control(struct cpu *cpu, const char *line, GString *answer)
{
	if (g_str_has_prefix(line, "set "))
		return switches_set(line + strlen("set "), answer);
	if (g_str_has_prefix(line, "start "))
		return start_log(line + strlen("start "), answer);
	if (!strcmp(line, "stop") && !log_stop(cpu)) {
		g_string_append(answer, "the log is incomplete: is the host's TMPDIR full?");
		return false;
	}
	if (g_str_has_prefix(line, "count ")) {
		watch.count = !strcmp(line, "count on");
		show_counters(answer);
	} else if (!strcmp(line, "counters")) {
		show_counters(answer);
	} else if (!strcmp(line, "switches")) {
		switches_show(answer);
	} else if (!strcmp(line, "cpus")) {
		show_cpus(answer);
	}
	return true;
}

static uint64_t serve_control(struct cpu *cpu, uint64_t address)
{
	g_autoptr(GString) answer = g_string_new(NULL);
	char line[HOST_CONTROL_SIZE];
	bool done;

	if (!virtual_read(cpu, address, line, sizeof(line)))
		return FAILED;
	line[sizeof(line) - 1] = '\0';
	done = control(cpu, line, answer);
	flow_open_gates();
	g_string_truncate(answer, sizeof(line) - 1);
	return virtual_write(cpu, address, answer->str, answer->len + 1) && done ? 0 : FAILED;
}

uint64_t hostcall(struct cpu *cpu, enum host_call call)
{
	uint64_t address = reg_read(cpu, RSI), number = reg_read(cpu, RDI);
	struct host_identity identity;

	switch (call) {
	case HOST_READ:
		return read_input(cpu, address, number);
	case HOST_STDOUT:
		return write_output(cpu, FD_STDOUT, address, number);
	case HOST_STDERR:
		return write_output(cpu, FD_STDERR, address, number);
	case HOST_EXIT:
		log_stop(cpu);
		write_number("status", number);
		_exit(0);
	case HOST_TIME:
		return session.booting ? 0 : g_get_real_time() * 1000;
	case HOST_IDENTIFY:
		if (!virtual_read(cpu, address, &identity, sizeof(identity)))
			return 0;
		identity.name[TASK_NAME_SIZE - 1] = '\0';
		return task_identify(cpu, &identity);
	case HOST_CONTROL:
		return serve_control(cpu, address);
	case HOST_BOOTED:
		msr_expect_idle("tracing-at-boot");
		task_forget();
		return 0;
	case HOST_POWER_LOSS:
		msr_power_loss();
		return 0;
	default:
		return FAILED;
	}
}
