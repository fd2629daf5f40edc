/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * A change to the code of a traced task, which waits meanwhile. Its other threads run on, and it
 * gives up if the recorder is stopped. So a wait makes a copy complete, but only the copy's own
 * time says for when it is right.
 */
#ifndef PTMOD_CAPTURE_COLLECT_CODE_EVENT_H
#define PTMOD_CAPTURE_COLLECT_CODE_EVENT_H

#include "uapi/ptmod.h"
#include "util/base.h"

/* enum ptmod_notice_kind says what each means. */
enum code_event_kind {
	CODE_EXEC = PTMOD_NOTICE_EXEC,
	CODE_MAPPED = PTMOD_NOTICE_MAPPED, /* or moved */
	CODE_PROTECTED = PTMOD_NOTICE_PROTECTED,
	CODE_UNMAPPING = PTMOD_NOTICE_UNMAPPING,
	CODE_FORKING = PTMOD_NOTICE_FORKING,
	CODE_FORKED = PTMOD_NOTICE_FORKED,
	CODE_LEAVING = PTMOD_NOTICE_LEAVING,
};

struct code_event {
	enum code_event_kind kind;
	int32_t pid, tid, parent_pid;
	uint64_t tsc; /* when the task began to wait */
	const struct ptmod_vma *mappings;
	size_t nr_mappings;
};

/* Whether one of its mappings has the PTMOD_VMA_* flag @with, and none of @without. */
static inline bool code_event_has(const struct code_event *event, uint32_t with, uint32_t without)
{
	for (size_t i = 0; i < event->nr_mappings; i++) {
		if (event->mappings[i].flags & with && !(event->mappings[i].flags & without))
			return true;
	}
	return false;
}

#endif
