/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Code by (VMCS, CR3, address, time), as the decoder asks for it. Threads may call all of this
 * at once, and an answer never depends on what was asked before.
 *
 * A space is a number for a set of mappings over time; the decoder keeps one cache for each. So
 * the fewer spaces and the longer the validity, the faster: the kernel is one space for all
 * processes, a child can share its parent's, and a mapping that replaces nothing may count as
 * having been there from the start.
 */
#ifndef PTMOD_IMAGE_IMAGE_H
#define PTMOD_IMAGE_IMAGE_H

#include <ptmod/trace.h>

struct history;
struct image;

/* What the trace says of where it is. */
struct image_query {
	uint64_t tsc; /* on the host's clock; 0 if unknown */
	uint64_t turn_tsc; /* if not 0, it and not @tsc says who has the CPU */
	uint64_t offset; /* in the stream */
	uint64_t cr3, vmcs; /* of the last PIP and VMCS packets, or 0 */
	uint32_t stream;
	int32_t pid, tid; /* the span's; tid may be TRACE_TID_BY_TIME */
	bool guest; /* PIP.NR */
	const struct history *switches; /* of the stream, instead of the image's; or NULL */
};

/* The tasks that a guest ran in one span, by their numbers. */
struct guest_turn {
	uint32_t first, last; /* @last is 0 if unknown */
	uint32_t nr_switches; /* between them, or UINT32_MAX if unknown */
};

struct image_context {
	int32_t pid, tid;
	int32_t vm, vcpu; /* the VMM's pid and the vCPU's number in a guest, else -1 */
	uint32_t spaces[2]; /* for addresses with bit 63 clear, and set; may be equal */
	uint64_t next_switch; /* for TRACE_TID_BY_TIME: the TSC at which the thread changes */
	bool left_out; /* see SIDEBAND_LEFT_OUT */
	uint64_t valid_until; /* ask again from this TSC on; UINT64_MAX for never */
	/* In a guest, guest TSC = (host TSC * tsc_ratio >> 48) + tsc_offset. Ratio 0: unknown. */
	uint64_t tsc_ratio, tsc_offset;
	const struct guest_turn *turn; /* in a guest whose tasks are known, else NULL */
	uint64_t guest_space; /* as in struct ptmod_context */
	/* A guest's upper half lacks the instruction that switches tasks. This space has it. */
	uint32_t switch_space;
};

/*
 * A trace only bounds the time of an instruction: it ran at @tsc or later, and by @horizon. Bytes
 * that come into doubt between the two are not known. @horizon is 0 where none do.
 */
struct image_time {
	uint64_t tsc, horizon;
};

struct image_code {
	const uint8_t *bytes; /* those at @first; they live as long as the image */
	uint64_t first, last; /* a range around the address that was asked for */
	uint64_t valid_from, valid_until; /* the TSCs, [from, until), for which all of it holds */
	uint32_t mapping; /* names an object at a load address; the key to its symbols */
};

/* The number of an entry among switches. */
static inline uint64_t image_switch_to(int32_t pid, int32_t tid)
{
	return (uint64_t)(uint32_t)pid << 32 | (uint32_t)tid;
}

/* The times of a stream's switches that have marks, with their addresses; or NULL. */
const struct history *image_switch_marks(const struct image *image, uint32_t stream);

void image_resolve(struct image *image, const struct image_query *query,
		   struct image_context *context);

/*
 * Finds the code at @ip. Without any, returns -ENOENT with @bytes NULL, and the other fields say
 * where and when that holds; @mapping is then 0, or the mapping whose code is not to be had.
 */
int image_code(struct image *image, uint32_t space, uint64_t ip, uint64_t tsc,
	       struct image_code *code);

/* The same for code that runs. The answer holds only with this horizon. */
int image_code_at(struct image *image, uint32_t space, uint64_t ip, struct image_time when,
		  struct image_code *code);

/* The first time after @tsc at which any bytes come into doubt; UINT64_MAX for never. */
uint64_t image_next_doubt(const struct image *image, uint64_t tsc);

/* Whether a guest may switch tasks in the span that thread @tid began at @tsc. */
bool image_guest_switches(const struct image *image, int32_t tid, uint64_t tsc);

/*
 * The number of the task that thread @tid's vCPU had at its VM entry at @tsc, or 0. A note that is
 * more than @max_age old says nothing: the driver has lost those in between.
 */
uint32_t image_guest_task_at(const struct image *image, int32_t tid, uint64_t tsc,
			     uint64_t max_age);

/* NULL if there is none of that number. */
const struct ptmod_guest_task *image_guest_task(const struct image *image, uint32_t number);

/* Whether @task, which may be NULL, has these ids and this name. 0 and NULL match any. */
bool guest_task_matches(const struct ptmod_guest_task *task, int32_t pid, int32_t tid,
			const char *name);

/* When the last process in @space ended, or UINT64_MAX. A hint: its code is still to be had. */
uint64_t image_space_end(struct image *image, uint32_t space);

/* The first time after @tsc at which any answer above may change; UINT64_MAX for never. */
uint64_t image_next_change(const struct image *image, uint64_t tsc);

/* Changes whenever an earlier answer may no longer hold, as after a commit to a live trace. */
uint64_t image_generation(const struct image *image);

#endif
