// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Memory references as text, JSON and the binary stream of Documentation/mem.md. */
#include <inttypes.h>

#include "cli/clock.h"
#include "cli/input.h"
#include "cli/json.h"
#include "cli/out.h"
#include "report/ptwrite.h"
#include "report/report.h"

enum {
	RECORD_THREAD = 4, /* the kinds below it are a reference's flags */
	RECORD_GAP,
};

struct record {
	uint64_t first, second;
	uint32_t size, kind;
};

void print_site(uint32_t mapping, uint64_t ip)
{
	const struct ptmod_function *function = ptmod_function_at(input.trace, mapping, ip);
	struct ptmod_source source;

	if (!ptmod_source_at(input.trace, mapping, ip, &source)) {
		out_text(source.file);
		out_printf(":%u  ", source.line);
	}
	if (function)
		out_text(function->name);
	else
		out_printf("0x%" PRIx64, ip);
	out_str("  ");
	print_object(mapping);
}

void json_site(uint32_t mapping, uint64_t ip)
{
	const struct ptmod_function *function = ptmod_function_at(input.trace, mapping, ip);
	struct ptmod_source source;

	json_string("function", function ? function->name : NULL);
	if (!ptmod_source_at(input.trace, mapping, ip, &source)) {
		json_string("file", source.file);
		json_u64("line", source.line);
	}
	json_mapping(mapping);
}

static void json_start(const struct ptmod_references *references, const char *type, uint64_t ip)
{
	json_object(NULL);
	json_string("type", type);
	json_time("time", references->tsc);
	json_context(references->context);
	json_address("ip", ip);
}

static void json_references(const struct ptmod_references *references, bool lines)
{
	if (references->gap) {
		json_start(references, "gap", references->gap->ip);
		json_string("cause", ptmod_gap_name(references->gap->gap.cause));
		json_end();
	}
	for (size_t i = 0; i < references->len; i++) {
		const struct ptmod_reference *reference = &references->at[i];

		json_start(references, reference->flags & PTMOD_REFERENCE_WRITE ? "write" : "read",
			   reference->ip);
		if (!(reference->flags & PTMOD_REFERENCE_UNKNOWN)) {
			json_address("address", reference->address);
			json_u64("size", reference->size);
		}
		if (lines)
			json_site(reference->mapping, reference->ip);
		json_end();
	}
}

static char *put_reference(char *to, const struct ptmod_reference *reference)
{
	to = put_hex16(to, reference->ip);
	*to++ = ' ';
	if (reference->flags & PTMOD_REFERENCE_UNKNOWN) {
		to = mempcpy(to, "? ?", 3);
	} else {
		to = put_hex16(to, reference->address);
		*to++ = ' ';
		to = put_u64(to, reference->size);
	}
	return mempcpy(to, reference->flags & PTMOD_REFERENCE_WRITE ? " W" : " R", 2);
}

int print_references(void *lines, const struct ptmod_references *references)
{
	char thread[2 * PUT_MAX + 1] = "";
	size_t thread_size;

	if (input.json) {
		json_references(references, *(bool *)lines);
		return 0;
	}
	thread_size = put_thread(thread, references->context) - thread;
	thread[thread_size++] = ' ';
	if (references->gap)
		out_printf("# %.*sgap: %s\n", (int)thread_size, thread,
			   ptmod_gap_name(references->gap->gap.cause));
	for (size_t i = 0; i < references->len; i++) {
		const struct ptmod_reference *reference = &references->at[i];
		char *to = out_reserve(sizeof(thread) + 4 * PUT_MAX);

		/* A copy of a fixed size needs no call. */
		memcpy(to, thread, 32);
		out_commit(put_reference(to + thread_size, reference));
		if (*(bool *)lines) {
			out_str("  ");
			print_site(reference->mapping, reference->ip);
		}
		out_char('\n');
	}
	return 0;
}

static void write_record(uint32_t kind, uint64_t first, uint64_t second, uint32_t size)
{
	struct record record = { first, second, size, kind };

	out_short(&record, sizeof(record));
}

void write_references_header(void)
{
	const uint32_t version_and_size[] = { 1, sizeof(struct record) };

	out_str("PTMODMEM");
	out_bytes(version_and_size, sizeof(version_and_size));
}

int write_references(void *unused, const struct ptmod_references *references)
{
	const struct ptmod_context *context = references->context;

	(void)unused;
	write_record(RECORD_THREAD, clock_ns(references->tsc),
		     (uint64_t)(uint32_t)context->pid << 32 | (uint32_t)context->tid, context->cpu);
	if (references->gap)
		write_record(RECORD_GAP, references->gap->ip, references->gap->gap.bytes,
			     references->gap->gap.cause);
	for (size_t i = 0; i < references->len; i++) {
		const struct ptmod_reference *reference = &references->at[i];

		write_record(reference->flags, reference->ip, reference->address,
			     min_u64(reference->size, UINT32_MAX));
	}
	return 0;
}

void summary_of_references(const struct ptmod_mem_totals *totals)
{
	uint64_t all = totals->reads + totals->writes + totals->unknown;

	if (!all) {
		cli_warn(
			"no memory reference was found; check the options that select, and that the trace has branches");
		return;
	}
	cli_warn("%s references: %s reads, %s writes, %s unknown (%.2f%%)", label_count(all).text,
		 label_count(totals->reads).text, label_count(totals->writes).text,
		 label_count(totals->unknown).text, 100.0 * totals->unknown / all);
	if (totals->unsupported)
		cli_warn(
			"%s of the unknown are by instructions that are left out, such as gathers and XSAVE",
			label_count(totals->unsupported).text);
	if (totals->unknown == totals->unsupported)
		return;
	if (!totals->registers)
		cli_warn(
			"the trace holds no registers, so only static addresses are known: on a CPU with PTWRITE, record with --mem or build with ptmod-cc");
	else
		cli_warn(
			"addresses are unknown after gaps, and in code that neither record --mem has copied nor ptmod-cc has built");
}

int finish_references(struct ptmod_mem *mem, const struct ptmod_totals *totals)
{
	int status = input_finish(totals);

	summary_of_references(ptmod_mem_totals(mem));
	ptmod_mem_close(mem);
	return status;
}
