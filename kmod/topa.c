// SPDX-License-Identifier: GPL-2.0
/*
 * Builds the ToPA tables, places their marks, and follows the position of the output.
 *
 * A region is physically contiguous and aligned to its size, or the CPU reports an operational
 * error. Allocation sleeps. All else is for span.c and ring.c, on the ring's CPU with TraceEn
 * clear, and needs no lock.
 */
#include <linux/log2.h>
#include <linux/sizes.h>
#include <asm/io.h>

#include "topa.h"

#define TOPA_END BIT_ULL(0)
#define TOPA_INT BIT_ULL(2)
#define TOPA_STOP BIT_ULL(4)
#define TOPA_SIZE_SHIFT 6
#define TOPA_LOW_MASK 0x7f

/* More regions place the marks more finely. With single entries, each one costs a PMI. */
#define TOPA_REGIONS 32
#define TOPA_SINGLE_REGIONS 8
#define TOPA_MAX_REGION_SIZE SZ_2M

/* A single-entry CPU raises its PMI before the region is full, but by no more than this. */
#define TOPA_SINGLE_MARGIN 512

static u64 topa_entry(const struct ptmod_topa *topa, u32 index)
{
	unsigned int order = topa->data.order;

	return page_to_phys(topa->data.pages[index << order]) | order << TOPA_SIZE_SHIFT;
}

static u32 topa_index(const struct ptmod_topa *topa, u64 position)
{
	return (position >> topa->shift) & topa->index_mask;
}

/* One table for all regions spares a read of OUTPUT_BASE at every context switch. */
static int topa_build_table(struct ptmod_topa *topa, int cpu, struct ptmod_refusal *refusal)
{
	u32 regions = topa->index_mask + 1;
	unsigned int order = get_order((regions + 1) * sizeof(u64));
	int err = ptmod_pages_alloc(&topa->tables, PAGE_SIZE << order, order, cpu, refusal);
	u64 *table = topa->tables.address;

	if (err)
		return err;
	if (topa->tables.order != order)
		return -ENOMEM;
	for (u32 i = 0; i < regions; i++)
		table[i] = topa_entry(topa, i);
	table[regions] = page_to_phys(topa->tables.pages[0]) | TOPA_END;
	return 0;
}

/*
 * Such a CPU takes one output entry and an END that points at the same table. STOP keeps it from
 * wrapping over the region if the PMI is late.
 */
static int topa_build_single_tables(struct ptmod_topa *topa, int cpu, struct ptmod_refusal *refusal)
{
	u32 regions = topa->index_mask + 1;
	int err = ptmod_pages_alloc(&topa->tables, regions * PAGE_SIZE, 0, cpu, refusal);

	if (err)
		return err;
	for (u32 i = 0; i < regions; i++) {
		u64 *table = topa->tables.address + i * PAGE_SIZE;

		table[0] = topa_entry(topa, i) | TOPA_INT | TOPA_STOP;
		table[1] = page_to_phys(topa->tables.pages[i]) | TOPA_END;
	}
	return 0;
}

/**
 * ptmod_topa_alloc() - allocate the regions and build their tables
 * @topa: zeroed but for single; the caller passes it to ptmod_topa_free() after a failure too
 * @size: of all regions together, a power of two
 * @cpu: whose node to prefer
 * @refusal: set if a limit is in the way
 *
 * Where memory is fragmented, the regions are smaller and there are more of them.
 *
 * Return: 0 or a negative errno.
 */
int ptmod_topa_alloc(struct ptmod_topa *topa, size_t size, int cpu, struct ptmod_refusal *refusal)
{
	size_t region_size = size / (topa->single ? TOPA_SINGLE_REGIONS : TOPA_REGIONS);
	unsigned int order = get_order(min_t(size_t, region_size, TOPA_MAX_REGION_SIZE));
	int err = ptmod_pages_alloc(&topa->data, size, order, cpu, refusal);

	if (err)
		return err;
	topa->shift = PAGE_SHIFT + topa->data.order;
	topa->index_mask = (size >> topa->shift) - 1;
	if (topa->single)
		return topa_build_single_tables(topa, cpu, refusal);
	return topa_build_table(topa, cpu, refusal);
}

/**
 * ptmod_topa_free() - free the regions and their tables
 * @topa: an output that no CPU points at any more
 */
void ptmod_topa_free(struct ptmod_topa *topa)
{
	ptmod_pages_free(&topa->tables);
	ptmod_pages_free(&topa->data);
}

static u64 topa_region_end(const struct ptmod_topa *topa)
{
	return (topa->head | (ptmod_topa_region_size(topa) - 1)) + 1;
}

/**
 * ptmod_topa_mark() - say where to interrupt and where to stop
 * @topa: the output
 * @wake: where to interrupt; beyond head
 * @low: where to interrupt again, the last chance before @limit; ignored if head is past it
 * @limit: where to stop; at most one lap beyond the start of head's region
 *
 * All three are region boundaries.
 */
void ptmod_topa_mark(struct ptmod_topa *topa, u64 wake, u64 low, u64 limit)
{
	u64 *table = topa->tables.address;

	topa->limit = limit;
	if (topa->single) {
		topa->interrupt = topa_region_end(topa) - TOPA_SINGLE_MARGIN;
		return;
	}
	if (low <= topa->head)
		low = limit;
	topa->interrupt = min(wake, low);

	for (size_t i = 0; i < ARRAY_SIZE(topa->marked); i++)
		table[topa->marked[i]] &= ~(TOPA_INT | TOPA_STOP);
	/* INT and STOP act when their region is full, so they go on the entry before. */
	topa->marked[0] = topa_index(topa, topa->interrupt - 1);
	topa->marked[1] = topa_index(topa, low - 1);
	topa->marked[2] = topa_index(topa, limit - 1);
	table[topa->marked[0]] |= TOPA_INT;
	table[topa->marked[1]] |= TOPA_INT;
	table[topa->marked[2]] |= TOPA_INT | TOPA_STOP;
}

/**
 * ptmod_topa_seek() - point the output MSRs at head
 * @topa: the output of this CPU
 *
 * Needed only while topa->moved is set: otherwise the CPU goes on where it stopped.
 */
void ptmod_topa_seek(struct ptmod_topa *topa)
{
	u64 offset = topa->head & (ptmod_topa_region_size(topa) - 1);
	u32 index = topa_index(topa, topa->head);
	u64 pointers = offset << TOPA_OFFSET_SHIFT | TOPA_LOW_MASK;

	if (!topa->single) {
		pointers |= index << TOPA_INDEX_SHIFT;
		index = 0;
	}
	ptmod_wrmsr(MSR_IA32_RTIT_OUTPUT_BASE, page_to_phys(topa->tables.pages[index]));
	ptmod_wrmsr(MSR_IA32_RTIT_OUTPUT_MASK, pointers);
	topa->moved = false;
}

/* Move head to @end, over PAD packets. */
static void topa_skip_to(struct ptmod_topa *topa, u64 end)
{
	size_t size = topa->data.count * PAGE_SIZE;

	while (topa->head < end) {
		u64 length = min(end, topa_region_end(topa)) - topa->head;

		memset(topa->data.address + (topa->head & (size - 1)), 0, length);
		topa->head += length;
	}
	topa->moved = true;
}

/**
 * ptmod_topa_advance() - the rare half of ptmod_topa_collect()
 * @topa: the output of this CPU
 * @position: where the output MSRs say that the CPU has got
 * @status: IA32_RTIT_STATUS
 *
 * Return: why the output is not simply further on.
 */
enum ptmod_topa_outcome ptmod_topa_advance(struct ptmod_topa *topa, u64 position, u64 status)
{
	u64 stop = topa->single ? topa_region_end(topa) : topa->limit;
	bool stopped = status & RTIT_STATUS_STOPPED;

	if (position < topa->head || position > stop) {
		topa->moved = true;
		return PTMOD_TOPA_ERROR;
	}
	/* Any byte since the last pause may be missing, with an older lap's in its place. */
	if (status & RTIT_STATUS_ERROR) {
		topa_skip_to(topa, position);
		return PTMOD_TOPA_ERROR;
	}
	/* After a STOP entry, the offset is the size of the region, or one less. */
	if (position == stop || (stopped && position == stop - 1)) {
		topa->head = stop;
		topa->moved = true;
		return PTMOD_TOPA_CUT;
	}
	topa->head = position;
	if (topa->single && position >= topa->interrupt)
		topa_skip_to(topa, stop);
	return stopped ? PTMOD_TOPA_TRACE_STOP : PTMOD_TOPA_PMI;
}
