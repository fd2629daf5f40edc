// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* A wait ends with the beginning of a span, and has the very same TSC. */
#include "recording/trace_private.h"
#include "recording/waits.h"

int waits_add(struct ptmod_trace *trace, const struct sideband *record, struct ptmod_error *err)
{
	struct trace_private *priv = trace_private(trace);
	uint64_t *ticks = map_insert(&priv->waits, (uint32_t)record->tid, record->tsc);

	if (!ticks)
		return error_nomem(err);
	*ticks = record->count;
	priv->info.waits++;
	priv->info.wait_ticks += record->count;
	return 0;
}

uint64_t trace_wait_before(const struct ptmod_trace *trace, const struct trace_span *span)
{
	const uint64_t *ticks =
		map_find(&trace_private(trace)->waits, (uint32_t)span->tid, span->tsc);

	return ticks ? *ticks : 0;
}
