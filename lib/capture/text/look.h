/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Compares a process's memory with its mirror, and records what differs. */
#ifndef PTMOD_CAPTURE_TEXT_LOOK_H
#define PTMOD_CAPTURE_TEXT_LOOK_H

#include "capture/text/mirror.h"

/* What a look needs to know of the events that the mirror has not been given yet. */
struct look_ops {
	/* Fetches all that have happened by now. */
	void (*refresh)(void *arg);
	/* Whether one of them changes @range of @pid. A fork or exec changes even an empty range. */
	bool (*is_ahead)(void *arg, int32_t pid, struct text_range range);
};

struct looker {
	int log_fd;
	const struct look_ops *ops;
	void *arg;
	struct ptmod_scan_entry entries[2 * PTMOD_MIN_SCAN_ENTRIES];
};

/* The mirror has every event up to @tsc. With @thorough, pages that seem untouched are read too. */
void mirror_look(struct mirror *mirror, struct looker *looker, uint64_t tsc, bool thorough);

#endif
