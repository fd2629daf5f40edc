// SPDX-License-Identifier: GPL-2.0
/* A random trace as the library sees it: raw with code by CR3, or a process whose code changes. */
#include <err.h>

#include "lib/synth.h"
#include "recording/reader.h"

#define PID 100

static void must(int ret, const struct ptmod_error *error)
{
	if (ret < 0)
		errx(1, "%s", error->message);
}

static struct ptmod_trace *open_raw(const struct synth *synth)
{
	struct ptmod_trace_opts opts = { .size = sizeof(opts), .cpu = synth->cpu };
	unsigned int nr_programs = synth->features & SYNTH_TRACE_KERNEL ? SYNTH_KERNEL + 1 : 1;
	struct ptmod_trace *trace;
	struct ptmod_error error;

	must(ptmod_trace_open_raw(&trace, synth->bytes, synth->size, &opts, &error), &error);
	for (unsigned int i = 0; i < nr_programs; i++) {
		struct ptmod_code_opts code = { .size = sizeof(code),
						.bytes = synth->programs[i].code,
						.nr_bytes = SYNTH_CODE_SIZE,
						.address = synth->programs[i].base,
						.cr3 = nr_programs > 1 ? synth->programs[i].cr3 :
									 0 };

		must(ptmod_trace_add_code(trace, &code, &error), &error);
	}
	return trace;
}

static int read_bytes(void *state, uint32_t stream, uint64_t offset, size_t size,
		      struct trace_buffer *buffer, const uint8_t **bytes, struct ptmod_error *error)
{
	(void)stream;
	(void)error;
	if (vec_reserve(&buffer->bytes, size))
		return -ENOMEM;
	*bytes = memcpy(buffer->bytes.at, (const uint8_t *)state + offset, size);
	return 0;
}

static void keep_bytes(void *state)
{
	(void)state;
}

static void add_code(struct ptmod_trace *trace, const struct synth_program *program, uint64_t tsc)
{
	struct sideband record = { .type = SIDEBAND_CODE,
				   .pid = PID,
				   .tid = PID,
				   .tsc = tsc,
				   .map = { .address = program->base, .size = SYNTH_CODE_SIZE },
				   .name = "program",
				   .bytes = program->code,
				   .nr_bytes = SYNTH_CODE_SIZE };
	struct ptmod_error error;

	must(trace_add(trace, &record, &error), &error);
}

struct ptmod_trace *synth_open(const struct synth *synth)
{
	static const struct trace_reader reader = { .kind = PTMOD_TRACE_RECORDING,
						    .read = read_bytes,
						    .close = keep_bytes };
	struct trace_span span = { .size = synth->size, .pid = PID, .tid = PID };
	struct ptmod_trace *trace;
	struct ptmod_error error;

	if (!(synth->features & SYNTH_REPLACE_CODE))
		return open_raw(synth);
	must(trace_create(&trace, &reader, synth->bytes, NULL, &error), &error);
	must(trace_add_setup(trace, &synth->cpu, &error), &error);
	must(trace_add_stream(trace, 0, &error), &error);
	must(trace_add_span(trace, 0, &span, &error), &error);
	add_code(trace, &synth->programs[0], 0);
	vec_for_each(replacement, &synth->replacements)
		add_code(trace, &synth->programs[replacement->program], replacement->tsc);
	must(trace_commit(trace, &error), &error);
	return trace;
}
