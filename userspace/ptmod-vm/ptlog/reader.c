// SPDX-License-Identifier: GPL-2.0
/* Reads the model's log. */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include "ptlog.h"

#define MOST_VCPUS 256
#define READ_BUFFER (1 << 19)

/* vCPUs are numbered as they first appear. One is a VMCB and the thread that runs it. */
int vcpu_number(const struct log_context *context)
{
	static struct log_context vcpus[MOST_VCPUS];
	static int count;

	if (!(context->flags & LOG_GUEST))
		return -1;
	for (int i = 0; i < count; i++) {
		if (vcpus[i].vmcb == context->vmcb && vcpus[i].tid == context->tid)
			return i;
	}
	if (count == MOST_VCPUS)
		errx(1, "the log has more than %d vCPUs", MOST_VCPUS);
	vcpus[count] = *context;
	return count++;
}

static bool matches(long long wanted, long long value)
{
	return wanted == ANY || wanted == value;
}

static bool selected(const struct selection *selection, const struct log_context *context)
{
	return matches(selection->vcpu, vcpu_number(context)) &&
	       matches(selection->pid, context->pid) && matches(selection->tid, context->tid) &&
	       matches(selection->cpu, context->cpu) &&
	       matches(selection->cr3, (long long)(context->cr3 & ~0xfffULL)) &&
	       (context->flags & selection->with_flags) == selection->with_flags &&
	       !(context->flags & selection->without_flags) &&
	       (!selection->name || !strncmp(selection->name, context->name, TASK_NAME_SIZE - 1));
}

static bool visit_chunk(const struct log_chunk *chunk, const uint8_t *records,
			const struct visitor *visitor)
{
	const uint8_t *end = records + chunk->size;

	while ((size_t)(end - records) >= sizeof(struct log_run)) {
		const struct log_run *run = (const void *)records;
		size_t size = run->count ? sizeof(*run) + run->count : sizeof(struct log_access);

		if (size > (size_t)(end - records))
			return false;
		if (run->count && visitor->run)
			visitor->run(&chunk->context, run);
		else if (!run->count && visitor->access)
			visitor->access(&chunk->context, (const void *)records);
		records += size;
	}
	return records == end;
}

void read_log(const struct selection *selection, const struct visitor *visitor)
{
	static uint8_t records[LOG_CHUNK_MAX];
	static char buffer[READ_BUFFER];
	FILE *file = fopen(selection->path, "re");
	char magic[sizeof(LOG_MAGIC) - 1];
	struct log_chunk chunk;
	size_t got;

	if (!file)
		err(1, "%s", selection->path);
	setvbuf(file, buffer, _IOFBF, sizeof(buffer));
	if (!fread(magic, sizeof(magic), 1, file) || memcmp(magic, LOG_MAGIC, sizeof(magic)) != 0)
		errx(1, "%s is no log: begin one with 'ptlog start'", selection->path);
	while ((got = fread(&chunk, 1, sizeof(chunk), file))) {
		if (got != sizeof(chunk) || chunk.size > sizeof(records) ||
		    !fread(records, chunk.size, 1, file) ||
		    (selected(selection, &chunk.context) && !visit_chunk(&chunk, records, visitor)))
			errx(1, "%s is damaged", selection->path);
	}
	fclose(file);
}
