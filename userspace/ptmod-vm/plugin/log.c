// SPDX-License-Identifier: GPL-2.0
/* The files in which the model says what really happened: "log" and "violations". */
#include <stdarg.h>
#include <stdio.h>

#include "model.h"

#define MOST_VIOLATIONS 10000

struct watch watch;

static GMutex lock;
static FILE *file;
static unsigned int generation;
static gint violation_count;

bool log_start(void)
{
	g_mutex_lock(&lock);
	if (file)
		fclose(file);
	file = fopen("log", "we");
	if (file)
		fputs(LOG_MAGIC, file);
	generation++;
	g_mutex_unlock(&lock);
	return file;
}

/* Returns false if part of the log could not be written. */
bool log_stop(struct cpu *cpu)
{
	bool whole = true;

	if (cpu)
		log_flush(cpu);
	g_mutex_lock(&lock);
	watch.log = false;
	if (file) {
		whole = !ferror(file);
		whole &= !fclose(file);
	}
	file = NULL;
	g_mutex_unlock(&lock);
	return whole;
}

/* A thread's chunk must be out before the thread can move to another CPU. */
void log_flush(struct cpu *cpu)
{
	struct log_buffer *log = &cpu->log;

	if (!log->chunk.size)
		return;
	g_mutex_lock(&lock);
	if (file && log->generation == generation)
		fwrite(&log->chunk, sizeof(log->chunk) + log->chunk.size, 1, file);
	g_mutex_unlock(&lock);
	log->chunk.size = 0;
}

static void start_chunk(struct cpu *cpu, uint32_t flags)
{
	struct log_context context = {
		.cr3 = cpu->context.cr3,
		.vmcb = cpu->context.guest ? cpu->svm.vmcb : 0,
		.pid = cpu->task.pid,
		.tid = cpu->task.tid,
		.cpu = cpu->index,
		.flags = flags,
	};
	struct log_buffer *log = &cpu->log;

	memcpy(context.name, cpu->task.name, sizeof(context.name));
	if (memcmp(&context, &log->chunk.context, sizeof(context)) != 0 ||
	    log->generation != generation)
		log_flush(cpu);
	log->chunk.context = context;
	log->generation = generation;
	log->stale = false;
}

/* Room for a record, or NULL if what runs now is not logged. */
static void *reserve(struct cpu *cpu, size_t size, bool traced)
{
	uint32_t flags = (traced ? LOG_TRACED : 0) | (cpu->context.cpl ? 0 : LOG_KERNEL) |
			 (cpu->context.guest ? LOG_GUEST : 0);
	struct log_buffer *log = &cpu->log;

	if (!traced && !(cpu->task.chosen && (cpu->context.cpl || cpu->context.guest))) {
		log_flush(cpu);
		return NULL;
	}
	if (log->stale || log->chunk.context.flags != flags ||
	    log->chunk.context.cr3 != cpu->context.cr3 || log->generation != generation)
		start_chunk(cpu, flags);
	if (log->chunk.size + size > LOG_CHUNK_MAX)
		log_flush(cpu);
	log->chunk.size += size;
	return log->records + log->chunk.size - size;
}

void log_run(struct cpu *cpu, uint64_t ip, const uint8_t *lengths, unsigned int count, bool traced)
{
	struct log_run *run = reserve(cpu, sizeof(*run) + count, traced);

	if (!run)
		return;
	run->count = count;
	run->ip = ip;
	memcpy(run + 1, lengths, count);
}

void log_access(struct cpu *cpu, uint64_t ip, uint64_t address, unsigned int size, bool is_write)
{
	struct log_access *access;

	if (!watch.log || !cpu->context.cpl)
		return;
	access = reserve(cpu, sizeof(*access), packets_flow(cpu));
	if (access)
		*access = (struct log_access){ 0, ip, address, size, is_write };
}

void violation(const struct cpu *cpu, const char *rule, const char *format, ...)
{
	va_list arguments;
	FILE *violations;
	char detail[256];

	if (g_atomic_int_add(&violation_count, 1) >= MOST_VIOLATIONS)
		return;
	va_start(arguments, format);
	vsnprintf(detail, sizeof(detail), format, arguments);
	va_end(arguments);
	violations = fopen("violations", "ae");
	if (!violations)
		g_error("cannot record that the rule %s was broken", rule);
	fprintf(violations, "cpu%u: %s: %s\n", cpu->index, rule, detail);
	fclose(violations);
}
