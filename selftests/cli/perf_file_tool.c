// SPDX-License-Identifier: GPL-2.0
/*
 * perf_file_tool FILE [piped] [compressed|compressed2] [bulk] [per-thread] [snapshot] [sched]
 *                     [no-switches] [foreign] [events=N] [pausing] [start-paused]
 *
 * Writes a perf.data file with Intel PT, whose clock counts TSC ticks. Each line of the input is
 * "KIND TIME CPU PID TID" and what that kind needs:
 *
 *   trace RING_OFFSET HEX    start    comm NAME    map PAGE PATH
 *   aux OFFSET SIZE FLAGS    sched    lost COUNT    switch    pause    resume    exec
 *   total-lost COUNT
 *
 * "repeat N" before a line writes it N times; the number "i" counts them from 1. "guest"
 * before a kind makes the record as perf inject does for a guest.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "lib/perf_builder.h"

#define PT_PMU_TYPE 8
#define CONFIG_TSC 0x400
#define FOREIGN_AUXTRACE 3
#define SCHED_SWITCH_ID 300
#define MAP_SIZE 4096
#define MAX_LINE 2048

struct line {
	const char *kind;
	struct builder_origin origin;
	char *rest;
	uint64_t index;
};

static struct perf_builder builder;
static uint16_t cpu_mode;
static bool pausing, start_paused;

static uint64_t take_number(struct line *line)
{
	if (line->rest[0] != ' ' || line->rest[1] != 'i')
		return strtoull(line->rest, &line->rest, 0);
	line->rest += strlen(" i");
	return line->index;
}

static void add_trace(struct line *line)
{
	struct perf_auxtrace record = { .offset = take_number(line),
					.reference = line->origin.time,
					.tid = line->origin.tid,
					.cpu = line->origin.cpu };
	uint8_t bytes[MAX_LINE];

	while (*line->rest)
		bytes[record.size++] = strtoul(line->rest, &line->rest, 16);
	builder_auxtrace(&builder, record, bytes);
}

/* The body is followed by the rest of the line. */
static void add_named(struct line *line, uint32_t type, const void *body, size_t size)
{
	char bytes[sizeof(struct perf_mmap) + MAX_LINE];
	char *end = stpcpy(mempcpy(bytes, body, size), line->rest + 1);

	builder_record(&builder, type, cpu_mode, bytes, end + 1 - bytes, &line->origin);
}

static void add_numbers(struct line *line, uint32_t type, uint64_t *numbers, size_t given,
			size_t count)
{
	while (given < count)
		numbers[given++] = take_number(line);
	builder_record(&builder, type, 0, numbers, count * sizeof(*numbers), &line->origin);
}

static void add_line(struct line line)
{
	struct perf_task_ids task;

	line.origin.time = take_number(&line);
	line.origin.cpu = (int32_t)take_number(&line);
	task.pid = (int32_t)take_number(&line);
	task.tid = (int32_t)take_number(&line);
	line.origin.pid = task.pid;
	line.origin.tid = task.tid;
	if (!strcmp(line.kind, "trace"))
		add_trace(&line);
	else if (!strcmp(line.kind, "start"))
		builder_record(&builder, PERF_RECORD_ITRACE_START, 0, &task, sizeof(task),
			       &line.origin);
	else if (!strcmp(line.kind, "comm"))
		add_named(&line, PERF_RECORD_COMM, &task, sizeof(task));
	else if (!strcmp(line.kind, "map"))
		add_named(&line, PERF_RECORD_MMAP,
			  &(struct perf_mmap){ task.pid, task.tid, take_number(&line) * MAP_SIZE,
					       MAP_SIZE, 0 },
			  sizeof(struct perf_mmap));
	else if (!strcmp(line.kind, "aux"))
		add_numbers(&line, PERF_RECORD_AUX, (uint64_t[3]){ 0 }, 0, 3);
	else if (!strcmp(line.kind, "lost"))
		add_numbers(&line, PERF_RECORD_LOST, (uint64_t[2]){ 1 }, 1, 2);
	else if (!strcmp(line.kind, "total-lost"))
		add_numbers(&line, PERF_RECORD_LOST_SAMPLES, (uint64_t[1]){ 0 }, 0, 1);
	else if (!strcmp(line.kind, "switch"))
		builder_record(&builder, PERF_RECORD_SWITCH, cpu_mode, &task, 0, &line.origin);
	else if (!strcmp(line.kind, "exec"))
		builder_record(&builder, PERF_RECORD_COMM, cpu_mode | PERF_RECORD_MISC_COMM_EXEC,
			       (int32_t[4]){ task.pid, task.tid, 'x' }, 4 * sizeof(int32_t),
			       &line.origin);
	else if (!strcmp(line.kind, "pause") || !strcmp(line.kind, "resume"))
		builder_sample(&builder, line.kind[0] == 'p' ? 3 : 4, &line.origin, &task,
			       sizeof(task));
	else if (!strcmp(line.kind, "sched"))
		builder_sample(&builder, 2, &line.origin, (int32_t[3]){ 0, 0, task.tid },
			       3 * sizeof(int32_t));
	else
		errx(1, "no such record: %s", line.kind);
}

static void add_lines(void)
{
	char text[MAX_LINE], kind[16];

	while (fgets(text, sizeof(text), stdin)) {
		struct line line = { .kind = kind, .rest = text };
		uint64_t count = 1;
		size_t length;

		text[strcspn(text, "\n")] = '\0';
		if (!strncmp(text, "repeat ", strlen("repeat "))) {
			count = strtoull(text + strlen("repeat "), &line.rest, 0);
			line.rest++;
		}
		cpu_mode = PERF_RECORD_MISC_USER;
		if (!strncmp(line.rest, "guest ", strlen("guest "))) {
			cpu_mode = PERF_RECORD_MISC_GUEST_KERNEL;
			line.rest += strlen("guest ");
		}
		length = strcspn(line.rest, " ");
		snprintf(kind, sizeof(kind), "%.*s", (int)length, line.rest);
		line.rest += length;
		for (line.index = 1; line.index <= count; line.index++)
			add_line(line);
	}
}

static void take_option(const char *word, struct perf_pt_info *info, size_t *nr_events)
{
	if (!strcmp(word, "piped"))
		builder.piped = true;
	else if (!strcmp(word, "compressed"))
		builder.compression = PERF_TOOL_COMPRESSED;
	else if (!strcmp(word, "compressed2"))
		builder.compression = PERF_TOOL_COMPRESSED2;
	else if (!strcmp(word, "bulk"))
		builder.in_bulk = true;
	else if (!strcmp(word, "per-thread"))
		info->per_cpu = 0;
	else if (!strcmp(word, "snapshot"))
		info->snapshot = 1;
	else if (!strcmp(word, "sched"))
		info->switches = PERF_SWITCHES_TRACEPOINT;
	else if (!strcmp(word, "no-switches"))
		info->switches = PERF_SWITCHES_NONE;
	else if (!strcmp(word, "foreign"))
		info->kind = FOREIGN_AUXTRACE;
	else if (!strcmp(word, "pausing"))
		pausing = true;
	else if (!strcmp(word, "start-paused"))
		start_paused = true;
	else if (!strncmp(word, "events=", strlen("events=")))
		*nr_events = strtoul(word + strlen("events="), NULL, 0);
	else
		errx(2, "no such option: %s", word);
}

static void set_aux_action(struct perf_event_attr *event, uint32_t action)
{
	memcpy((char *)event + PERF_AUX_ACTION_OFFSET, &action, sizeof(action));
}

int main(int argc, char **argv)
{
	static const char *const sched_switch =
		"name: sched_switch\nID: 300\nformat:\n"
		"\tfield:pid_t next_pid;\toffset:8;\tsize:4;\tsigned:1;\n";
	struct perf_pt_info info = { .kind = PERF_AUXTRACE_INTEL_PT,
				     .pmu_type = PT_PMU_TYPE,
				     .time_mult = 1,
				     .has_time_zero = 1,
				     .tsc_mask = CONFIG_TSC,
				     .switches = PERF_SWITCHES_OF_TASK,
				     .per_cpu = 1 };
	struct perf_event_attr *events;
	size_t nr_events = 2;

	for (int i = 2; i < argc; i++)
		take_option(argv[i], &info, &nr_events);
	events = calloc(nr_events + 2, sizeof(*events));
	if (argc < 2 || !events)
		errx(2, "usage: perf_file_tool FILE [OPTION...]");
	events[0] = (struct perf_event_attr){ .type = PT_PMU_TYPE, .config = CONFIG_TSC };
	events[1] = (struct perf_event_attr){ .type = PERF_TYPE_TRACEPOINT,
					      .config = SCHED_SWITCH_ID,
					      .sample_type = PERF_SAMPLE_RAW };
	set_aux_action(&events[0], start_paused ? PERF_AUX_START_PAUSED : 0);
	for (int i = 0; pausing && i < 2; i++) {
		events[nr_events].type = PERF_TYPE_SOFTWARE;
		set_aux_action(&events[nr_events++], i ? PERF_AUX_RESUME : PERF_AUX_PAUSE);
	}
	if (info.switches == PERF_SWITCHES_TRACEPOINT)
		builder_tracing_data(&builder, "sched", &sched_switch, 1);
	builder_text_feature(&builder, PERF_FEATURE_CPUID, "GenuineIntel-6-8F-8");
	builder_begin(&builder, argv[1], events, nr_events);
	builder_record(&builder, PERF_TOOL_AUXTRACE_INFO, 0, &info, sizeof(info), NULL);
	add_lines();
	builder_end(&builder);
	free(events);
	return 0;
}
