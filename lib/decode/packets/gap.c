// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The names of the causes of gaps. Users' scripts match them, so they must not change. */
#include "decode/packets/gap.h"

const char *ptmod_gap_name(enum ptmod_gap_cause cause)
{
	static const char *const names[] = {
		[PTMOD_GAP_OVERFLOW] = "overflow",
		[PTMOD_GAP_RING_FULL] = "ring full",
		[PTMOD_GAP_HARDWARE] = "hardware error",
		[PTMOD_GAP_OFFLINE] = "CPU offline",
		[PTMOD_GAP_FILE] = "damaged file",
		[PTMOD_GAP_SIDEBAND] = "lost sideband",
		[PTMOD_GAP_NO_CODE] = "missing code",
		[PTMOD_GAP_MISMATCH] = "code mismatch",
		[PTMOD_GAP_BAD_PACKET] = "bad packet",
		[PTMOD_GAP_NO_SYNC] = "no sync point",
		[PTMOD_GAP_PAUSED] = "paused",
		[PTMOD_GAP_OTHER_CPU] = "not traced",
		[PTMOD_GAP_GUEST_TASK] = "unknown guest task",
		[PTMOD_GAP_VMX] = "VMX",
		[PTMOD_GAP_NO_MEMORY] = "no memory",
		[PTMOD_GAP_NO_OWNER] = "unknown thread",
		[PTMOD_GAP_LENT] = "black box paused",
		[PTMOD_GAP_OVERWRITTEN] = "overwritten",
	};

	return (size_t)cause < ARRAY_SIZE(names) ? names[cause] : "unknown";
}
