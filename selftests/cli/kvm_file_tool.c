// SPDX-License-Identifier: GPL-2.0
/*
 * kvm_file_tool vmx|svm|arm64|arm64-trap|other FILE [piped] [compressed]
 *
 * Writes what "perf kvm stat record" would on such a machine. Each line of the input is "round",
 * "lost COUNT", or "TRACEPOINT NANOSECONDS CPU PID TID" and the values of its fields.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "lib/perf_builder.h"

#define FIRST_ID 1000
#define COMMON_SIZE 8
#define MAX_FIELDS 4
#define MAX_POINTS 5

struct tracepoint {
	const char *name;
	struct {
		const char *name;
		unsigned int size;
	} fields[MAX_FIELDS];
	const char *print;
};

/* The fields stand in another order than any kernel's, so that only their formats can tell. */
static const struct tracepoint x86[MAX_POINTS + 1] = {
	{ "kvm_entry", { { "vcpu_id", 4 } }, "\"vcpu %u\", REC->vcpu_id" },
	{ "kvm_exit",
	  { { "isa", 4 }, { "exit_reason", 4 }, { "guest_rip", 8 } },
	  "\"%s\", (REC->isa == 1) ? __print_symbolic(REC->exit_reason & 0xffff, { 12, \"HLT\" }, "
	  "{ 200, \"NEWER_THAN_US\" }, { 201, \"\033[31m<b>\" }) : "
	  "__print_symbolic(REC->exit_reason, { 0x040 + 14, \"PF excp\" }, { 0x500, \"newer\" })" },
	{ "kvm_mmio", { { "gpa", 8 }, { "type", 4 } }, "\"%llx\", REC->gpa" },
	{ "kvm_pio", { { "port", 4 }, { "rw", 4 } }, "\"%x\", REC->port" },
	{ "kvm_msr", { { "ecx", 4 }, { "write", 4 } }, "\"%x\", REC->ecx" },
};

static const struct tracepoint arm64[MAX_POINTS + 1] = {
	{ "kvm_entry", { { "vcpu_pc", 8 } }, "\"PC: %lx\", REC->vcpu_pc" },
	{ "kvm_exit", { { "esr_ec", 4 }, { "ret", 4 }, { "vcpu_pc", 8 } }, "\"%d\", REC->ret" },
	{ "kvm_mmio", { { "gpa", 8 }, { "type", 4 } }, "\"%llx\", REC->gpa" },
	{ "kvm_trap_enter",
	  { { "vcpu_id", 4 }, { "esr_ec", 4 } },
	  "\"%s\", __print_symbolic(REC->esr_ec, { (0x27), \"MOPS\" })" },
	{ "kvm_trap_exit", { { "vcpu_id", 4 } }, "\"VCPU %u\", REC->vcpu_id" },
};

/* As on 32-bit Arm: the name of x86's field, but no ISA beside it. */
static const struct tracepoint other[MAX_POINTS + 1] = {
	{ "kvm_entry", { { "vcpu_pc", 8 } }, "\"PC: %lx\", REC->vcpu_pc" },
	{ "kvm_exit", { { "exit_reason", 4 }, { "vcpu_pc", 8 } }, "\"%d\", REC->exit_reason" },
};

static char *make_format(const struct tracepoint *point, size_t id)
{
	unsigned int offset = COMMON_SIZE;
	size_t size;
	char *text;
	FILE *format = open_memstream(&text, &size);

	fprintf(format, "name: %s\nID: %zu\nformat:\n", point->name, id);
	fputs("\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"
	      "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n",
	      format);
	for (size_t i = 0; i < MAX_FIELDS && point->fields[i].name; i++) {
		fprintf(format, "\tfield:u%u %s;\toffset:%u;\tsize:%u;\tsigned:0;\n",
			8 * point->fields[i].size, point->fields[i].name, offset,
			point->fields[i].size);
		offset += point->fields[i].size;
	}
	fprintf(format, "\nprint fmt: %s\n", point->print);
	fclose(format);
	return text;
}

static void add_tracing_data(struct perf_builder *builder, const struct tracepoint *points,
			     size_t count)
{
	char *formats[MAX_POINTS];

	for (size_t i = 0; i < count; i++)
		formats[i] = make_format(&points[i], FIRST_ID + i);
	builder_tracing_data(builder, "kvm", (const char *const *)formats, count);
	for (size_t i = 0; i < count; i++)
		free(formats[i]);
}

static void add_sample(struct perf_builder *builder, const struct tracepoint *points, char *line)
{
	const char *name = strsep(&line, " ");
	struct builder_origin origin = { 0 };
	uint8_t raw[64] = { 0 }, *at = raw + COMMON_SIZE;
	size_t index = 0;
	uint16_t id;

	while (points[index].name && strcmp(points[index].name, name) != 0)
		index++;
	if (!points[index].name || !line)
		errx(1, "no such tracepoint: %s", name);
	origin.time = strtoull(line, &line, 0);
	origin.cpu = (int32_t)strtol(line, &line, 0);
	origin.pid = (int32_t)strtol(line, &line, 0);
	origin.tid = (int32_t)strtol(line, &line, 0);
	id = FIRST_ID + index;
	memcpy(raw, &id, sizeof(id));
	for (size_t i = 0; i < MAX_FIELDS; i++) {
		uint64_t value = strtoull(line, &line, 0);

		at = mempcpy(at, &value, points[index].fields[i].size);
	}
	builder_sample(builder, index + 1, &origin, raw, at - raw);
}

static void add_line(struct perf_builder *builder, const struct tracepoint *points, char *line)
{
	uint64_t lost[2] = { 1, 0 };

	if (!strcmp(line, "round\n")) {
		builder_record(builder, PERF_TOOL_FINISHED_ROUND, 0, "", 0, NULL);
	} else if (!strncmp(line, "lost ", strlen("lost "))) {
		lost[1] = strtoull(line + strlen("lost "), NULL, 0);
		builder_record(builder, PERF_RECORD_LOST, 0, lost, sizeof(lost),
			       &(struct builder_origin){ 0 });
	} else {
		add_sample(builder, points, line);
	}
}

int main(int argc, char **argv)
{
	struct perf_event_attr events[MAX_POINTS] = { 0 };
	struct perf_builder builder = { 0 };
	const struct tracepoint *points;
	size_t count;
	char line[256];
	bool arm;

	if (argc < 3)
		errx(2,
		     "usage: kvm_file_tool vmx|svm|arm64|arm64-trap|other FILE [piped] [compressed]");
	arm = argv[1][0] == 'a';
	points = arm ? arm64 : x86;
	count = strcmp(argv[1], "arm64") ? MAX_POINTS : MAX_POINTS - 2;
	if (!strcmp(argv[1], "other")) {
		points = other;
		count = 2;
	}
	for (int i = 3; i < argc; i++) {
		builder.piped |= !strcmp(argv[i], "piped");
		if (!strcmp(argv[i], "compressed"))
			builder.compression = PERF_TOOL_COMPRESSED;
	}
	for (size_t i = 0; i < count; i++)
		events[i] = (struct perf_event_attr){ .type = PERF_TYPE_TRACEPOINT,
						      .config = FIRST_ID + i,
						      .sample_type = PERF_SAMPLE_RAW };
	add_tracing_data(&builder, points, count);
	builder_text_feature(&builder, PERF_FEATURE_ARCH, arm ? "aarch64" : "x86_64");
	builder_text_feature(&builder, PERF_FEATURE_CPUID,
			     strcmp(argv[1], "svm") ? "GenuineIntel,6,85,4" :
						      "AuthenticAMD,23,1,2");
	builder_begin(&builder, argv[2], events, count);
	while (fgets(line, sizeof(line), stdin))
		add_line(&builder, points, line);
	builder_end(&builder);
	return 0;
}
