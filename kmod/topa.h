/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The output of one CPU: a ring of equal regions, and the Table of Physical Addresses (ToPA)
 * that tells the CPU about them. Positions count bytes from the start of the trace.
 *
 * A STOP entry always lies less than one lap ahead, in flight mode too. It keeps unread bytes
 * safe, and it makes the position certain however many interrupts are lost.
 *
 * The CPU caches entries and buffers its output, so all of this needs TraceEn to be clear.
 */
#ifndef PTMOD_TOPA_H
#define PTMOD_TOPA_H

#include "compat.h"
#include "pages.h"

#define TOPA_INDEX_SHIFT 7
#define TOPA_OFFSET_SHIFT 32

struct ptmod_topa {
	u64 head; /* the next byte goes here */
	u64 interrupt; /* the next PMI is due here */
	u64 limit; /* from here on lie unread bytes */
	u32 shift; /* log2 of the size of a region */
	u32 index_mask;
	bool single; /* the CPU takes one region for each table */
	bool moved; /* the output MSRs do not point at head */
	u32 marked[3]; /* the entries that have INT or STOP */
	struct ptmod_pages data;
	struct ptmod_pages tables;
};

enum ptmod_topa_outcome {
	PTMOD_TOPA_WHOLE,
	PTMOD_TOPA_PMI, /* whole, and a PMI was due */
	PTMOD_TOPA_CUT, /* output ran into a STOP entry */
	PTMOD_TOPA_TRACE_STOP,
	PTMOD_TOPA_ERROR,
};

int ptmod_topa_alloc(struct ptmod_topa *topa, size_t size, int cpu, struct ptmod_refusal *refusal);
void ptmod_topa_free(struct ptmod_topa *topa);
void ptmod_topa_mark(struct ptmod_topa *topa, u64 wake, u64 low, u64 limit);
void ptmod_topa_seek(struct ptmod_topa *topa);
enum ptmod_topa_outcome ptmod_topa_advance(struct ptmod_topa *topa, u64 position, u64 status);

static inline u64 ptmod_topa_region_size(const struct ptmod_topa *topa)
{
	return BIT_ULL(topa->shift);
}

/**
 * ptmod_topa_collect() - move head to where the CPU has got
 * @topa: the output of this CPU
 *
 * The MSRs give a position within a lap. The STOP entry makes it the one next after head.
 *
 * Return: whether the bytes up to head are whole, and if not, why.
 */
static inline enum ptmod_topa_outcome ptmod_topa_collect(struct ptmod_topa *topa)
{
	u64 pointers = ptmod_rdmsr(MSR_IA32_RTIT_OUTPUT_MASK);
	u64 status = ptmod_rdmsr(MSR_IA32_RTIT_STATUS);
	u64 offset = pointers >> TOPA_OFFSET_SHIFT;
	u64 region = topa->head >> topa->shift;
	u64 position;

	if (!topa->single)
		region += (((u32)pointers >> TOPA_INDEX_SHIFT) - region) & topa->index_mask;
	position = (region << topa->shift) + offset;
	if (unlikely(status & (RTIT_STATUS_ERROR | RTIT_STATUS_STOPPED) || offset >> topa->shift)) {
		topa->moved = true;
	} else if (likely(position >= topa->head && position < topa->interrupt)) {
		topa->head = position;
		return PTMOD_TOPA_WHOLE;
	}
	return ptmod_topa_advance(topa, position, status);
}

#endif
