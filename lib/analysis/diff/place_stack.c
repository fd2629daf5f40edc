// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The stack at a branch: a thread's calls are followed until it has run that many instructions. */
#include <ptmod/diff.h>

#include "util/vec.h"

struct search {
	const struct ptmod_flow_place *place;
	VEC(struct ptmod_frame) frames;
};

static int follow_call(void *arg, const struct ptmod_call *call)
{
	struct search *search = arg;
	const struct ptmod_lane *lane = call->lane;

	if (lane->context->guest || lane->context->tid != search->place->tid)
		return 0;
	if (lane->instructions >= search->place->instructions)
		return -ECANCELED;
	if (call->type == PTMOD_CALL_LEAVE && search->frames.len)
		search->frames.len--;
	return call->type == PTMOD_CALL_ENTER ? vec_push(&search->frames, *call->frame) : 0;
}

int ptmod_flow_place_stack(struct ptmod_calls *calls, const struct ptmod_flow_place *place,
			   void (*visit)(void *arg, const struct ptmod_frame *frame), void *arg,
			   struct ptmod_error *err)
{
	struct search search = { .place = place };
	struct ptmod_calls_handlers handlers = { sizeof(handlers), &search, follow_call, NULL };
	int status = ptmod_calls_run(calls, NULL, &handlers, err);

	if (status == -ECANCELED)
		status = 0;
	for (size_t i = search.frames.len; !status && i--;)
		visit(arg, &search.frames.at[i]);
	vec_free(&search.frames);
	return status;
}
