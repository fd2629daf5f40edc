// SPDX-License-Identifier: GPL-2.0
/* For cmocka tests of the model itself: its switches, counters and violations. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "userspace/ptmod-vm/protocol.h"
#include "model.h"

#define VIOLATIONS "/run/ptmod/job/violations"
#define BRANCHES_PER_STEP 96
#define IDLE_STEPS 8

static char old_switches[HOST_CONTROL_SIZE];
static off_t old_violations;

static char *exchange(char *line)
{
	if (host_call(HOST_CONTROL, line, HOST_CONTROL_SIZE))
		errx(1, "the model says: %s", line);
	return line;
}

static char *ask(const char *verb, const char *rest)
{
	static char line[HOST_CONTROL_SIZE];

	memset(line, 0, sizeof(line));
	memcpy(mempcpy(line, verb, strlen(verb)), rest, strlen(rest) + 1);
	return exchange(line);
}

static void restore_switches(void)
{
	model_set(old_switches);
}

void model_begin(void)
{
	struct stat file;

	if (stat(VIOLATIONS, &file)) {
		puts("1..0 # SKIP needs the virtual PT machine");
		exit(0);
	}
	old_violations = file.st_size;
	memcpy(old_switches, ask("switches", ""), sizeof(old_switches));
	for (char *end = old_switches; (end = strchr(end, '\n'));)
		*end = ',';
	atexit(restore_switches);
	bare_take_cpu();
}

bool model_is(const char *profile_name)
{
	const char *name = getenv("PTMOD_VM");

	return name && !strcmp(name, profile_name);
}

void model_set(const char *switch_list)
{
	ask("set ", switch_list);
}

void model_count_instructions(bool on)
{
	ask("count ", on ? "on" : "off");
}

static uint64_t find_counter(const char *counters, const char *name)
{
	const char *line = strstr(counters, name);

	if (!line)
		errx(1, "the model has no counter %s", name);
	return strtoull(line + strlen(name), NULL, 10);
}

uint64_t model_counter(const char *name)
{
	return find_counter(ask("counters", ""), name);
}

uint64_t model_measure(const char *name, void (*work)(uint64_t), uint64_t amount)
{
	char before[HOST_CONTROL_SIZE] = "counters", after[HOST_CONTROL_SIZE] = "counters";

	exchange(before);
	work(amount);
	exchange(after);
	return find_counter(after, name) - find_counter(before, name);
}

const char *model_take_violations(void)
{
	static char rules[256];
	FILE *file = fopen(VIOLATIONS, "re");
	char rule[64];
	size_t used = 0;

	if (!file || fseek(file, old_violations, SEEK_SET))
		err(1, VIOLATIONS);
	rules[0] = '\0';
	while (used < sizeof(rules) && fscanf(file, " cpu1: %63[^:]%*[^\n]", rule) == 1)
		used += snprintf(rules + used, sizeof(rules) - used, "%s%s", used ? " " : "", rule);
	fclose(file);
	if (used && truncate(VIOLATIONS, old_violations))
		err(1, VIOLATIONS);
	return rules;
}

int model_setup(void **state)
{
	(void)state;
	model_set("kind");
	bare_write(MSR_STATUS, 0);
	bare_write(MSR_OUTPUT_MASK, 0);
	return 0;
}

int model_teardown(void **state)
{
	(void)state;
	bare_write(MSR_CTL, 0);
	assert_string_equal(model_take_violations(), "");
	return 0;
}

void model_emit(size_t bytes)
{
	uint64_t now = model_counter("trace_bytes"), goal = now + bytes;

	for (int idle = 0; now < goal && idle < IDLE_STEPS;) {
		uint64_t before = now, turns = BRANCHES_PER_STEP;

		asm volatile("1: loop 1b" : "+c"(turns));
		now = model_counter("trace_bytes");
		idle = now == before ? idle + 1 : 0;
	}
}
