/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Memory references, worked out from the flow. An address is known if it is static, or follows
 * from registers that the program gave to PTWRITE, as code built with ptmod-cc does.
 */
#ifndef PTMOD_MEM_H
#define PTMOD_MEM_H

#include <ptmod/decode.h>

#define PTMOD_REFERENCE_WRITE 0x1 /* else a read; an instruction that does both gives two */
#define PTMOD_REFERENCE_UNKNOWN 0x2 /* @address and @size are 0 */

/* All that a REP instruction reads or writes through one operand is one. This never grows. */
struct ptmod_reference {
	uint64_t ip;
	uint64_t address, size;
	uint32_t mapping; /* of @ip */
	uint32_t flags; /* PTMOD_REFERENCE_* */
};

/* References that one thread made one after another. It lasts until the handler returns. */
struct ptmod_references {
	const struct ptmod_context *context;
	uint64_t tsc;
	const struct ptmod_reference *at;
	size_t len;
	const struct ptmod_event *gap; /* instead of references: here some are missing */
	uint32_t worker; /* that calls the handler; below ptmod_mem_opts.workers, or 0 */
};

struct ptmod_mem_opts {
	size_t size;
	/* Returns 0, or a negative errno that is handed back to the caller. */
	int (*handle)(void *arg, const struct ptmod_references *references);
	void *arg;
	/*
	 * With 0, the handler runs on the caller's thread, in time order. Else it runs on this many
	 * workers at once; each traced thread keeps its order and its worker.
	 */
	uint32_t workers;
	bool unknown; /* also hand over references whose address is unknown */
	const char *object; /* only code of objects whose name matches this shell pattern counts */
	struct ptmod_range range; /* hand over only what touches these addresses; zero is all */
};

struct ptmod_mem_totals {
	uint64_t reads, writes; /* whose address is known */
	uint64_t unknown;
	uint64_t unsupported; /* of the unknown: by instructions that are left out */
	uint64_t registers; /* values that came through PTWRITE */
};

struct ptmod_mem;

/* @trace must outlive @mem. */
PTMOD_API int ptmod_mem_open(struct ptmod_mem **mem, struct ptmod_trace *trace,
			     const struct ptmod_mem_opts *opts, struct ptmod_error *err);

/* Takes the next step of the flow. References reach the handler in batches, a little later. */
PTMOD_API int ptmod_mem_step(struct ptmod_mem *mem, const struct ptmod_step *step,
			     struct ptmod_error *err);

/* Returns once the handler has seen every reference so far. Call it after the last step. */
PTMOD_API int ptmod_mem_flush(struct ptmod_mem *mem, struct ptmod_error *err);

PTMOD_API const struct ptmod_mem_totals *ptmod_mem_totals(const struct ptmod_mem *mem);

PTMOD_API void ptmod_mem_close(struct ptmod_mem *mem);

/* Takes every step of the trace, and flushes. *@flow_totals lasts as long as @mem. */
PTMOD_API int ptmod_mem_run(struct ptmod_mem *mem, const struct ptmod_decode_opts *opts,
			    const struct ptmod_totals **flow_totals, struct ptmod_error *err);

#endif
