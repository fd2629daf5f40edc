/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * What the recording says of one process's changeable code, kept so that only differences are
 * written. Memory is *writable* if a store can change it while it is executable; then only two
 * equal copies prove anything. Otherwise it is *sealed*, and changes only by a call that the driver
 * logs: a *flip* if the call does not tell the bytes.
 */
#ifndef PTMOD_CAPTURE_TEXT_MIRROR_H
#define PTMOD_CAPTURE_TEXT_MIRROR_H

#include "capture/text/output.h"
#include "uapi/ptmod.h"
#include "util/vec.h"

#define TEXT_PAGE_SIZE 4096ull

struct text_range {
	uint64_t start, end;
};

/* An executable mapping. */
struct region {
	struct text_range range;
	uint32_t flags; /* PTMOD_SCAN_* */
};

struct regions {
	VEC(struct region) all; /* by address */
};

struct flip {
	struct text_range range;
	uint64_t tsc;
	uint32_t caller; /* while the call has not ended */
};

enum page_state {
	PAGE_FRESH, /* the recording has no copy, so it shows what is mapped */
	PAGE_COPIED, /* it has @bytes */
	PAGE_UNKNOWN, /* it says so */
};

struct text_page {
	uint64_t address;
	uint64_t read_tsc; /* before the last read, and no earlier than the start of any record */
	uint64_t known_from; /* of the latest record */
	uint32_t frame; /* changes if the page is replaced */
	uint8_t state; /* enum page_state */
	bool listed; /* by the last scan */
	bool written; /* since it was read */
	bool stale; /* it may differ for some other reason */
	struct reading *reading; /* during a look */
	uint8_t bytes[TEXT_PAGE_SIZE];
};

/* A place in the page where the kernel runs the instructions that uprobes displace. */
struct uprobe_slot {
	uint64_t address, used_tsc;
	uint8_t bytes[sizeof(((struct ptmod_text_event *)0)->bytes)];
};

struct mirror {
	int32_t pid;
	struct text_output *output;
	uint64_t start_tsc; /* of its fork or exec; no record starts earlier */
	uint64_t checked_tsc; /* the recording has every change up to here */
	uint64_t gone_tsc; /* when its memory was found gone, or 0 */
	int pages_fd, memory_fd; /* or -1 */
	bool due; /* something has happened that only a look settles */
	bool unexplained; /* until the first look, its pages may have been changed at any time */
	bool recorded; /* the recording has copies of it, or of its parent */

	struct regions regions; /* at the last look */
	struct regions arenas; /* of record --mem, which records their code itself; in any order */
	VEC(struct text_page *) pages; /* by address */
	VEC(struct flip) flips; /* since the last look, by time */
	VEC(struct flip) calls; /* that have begun and not ended */
	VEC(struct uprobe_slot) slots;
	uint64_t slots_page; /* or 0 */
};

static inline bool ranges_overlap(struct text_range a, struct text_range b)
{
	return a.start < b.end && b.start < a.end;
}

static inline struct text_range page_range(const struct text_page *page)
{
	return (struct text_range){ page->address, page->address + TEXT_PAGE_SIZE };
}

/* The flags of the region at @address, or 0 if there is none. */
uint32_t regions_flags(const struct regions *regions, uint64_t address);

/* The same question, for regions in any order. */
bool regions_hold(const struct regions *regions, uint64_t address);

void mirror_init(struct mirror *mirror, int32_t pid, struct text_output *output, uint64_t start_tsc,
		 uint64_t tsc);
void mirror_fini(struct mirror *mirror);

/* Makes a new mirror that of a child of @parent, which has been looked at since the fork. */
void mirror_inherit(struct mirror *mirror, const struct mirror *parent);

/* The page that holds @address, added if need be. NULL for lack of memory. */
struct text_page *mirror_page(struct mirror *mirror, uint64_t address);

/* Writes a SIDEBAND_COPY. */
void mirror_record(struct mirror *mirror, struct text_range range, uint64_t since, uint64_t tsc,
		   const uint8_t *bytes);

/* Says that @range is unknown from @since on. */
void mirror_lose(struct mirror *mirror, struct text_range range, uint64_t since);

/* Takes in an event of this process from the driver's log. They come in order of time. */
void mirror_apply(struct mirror *mirror, const struct ptmod_text_event *event);

/* Whether its code can change without an event. */
bool mirror_needs_polling(const struct mirror *mirror);

#endif
