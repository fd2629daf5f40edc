// SPDX-License-Identifier: GPL-2.0
/*
 * A table from a goroutine to its timed call. Process context.
 *
 * A call that never returns stays until its goroutine's name is used again, or the trace is closed.
 */
#include <linux/mm.h>
#include <linux/slab.h>

#include "go_calls.h"

/* The traced program chooses the keys, so it must not choose how much memory they take. */
#define MAX_CALLS (1 << 18)

struct ptmod_go_calls *ptmod_go_calls_alloc(void)
{
	struct ptmod_go_calls *calls = kvzalloc(sizeof(*calls), GFP_KERNEL_ACCOUNT);

	if (calls)
		mutex_init(&calls->lock);
	return calls;
}

void ptmod_go_calls_free(struct ptmod_go_calls *calls)
{
	struct ptmod_go_call *call;
	struct hlist_node *next;
	unsigned int bucket;

	if (!calls)
		return;
	hash_for_each_safe(calls->table, bucket, next, call, node)
		kfree(call);
	kvfree(calls);
}

struct ptmod_go_call *ptmod_go_call_find(struct ptmod_go_calls *calls, struct ptmod_go_key key)
{
	struct ptmod_go_call *call;

	hash_for_each_possible(calls->table, call, node, key.goroutine + key.tgid) {
		if (!memcmp(&call->key, &key, sizeof(key)))
			return call;
	}
	return NULL;
}

/* Return: a zeroed call, or NULL if there is no room. */
struct ptmod_go_call *ptmod_go_call_add(struct ptmod_go_calls *calls, struct ptmod_go_key key)
{
	struct ptmod_go_call *call;

	if (calls->count == MAX_CALLS)
		return NULL;
	call = kzalloc(sizeof(*call), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!call)
		return NULL;
	call->key = key;
	hash_add(calls->table, &call->node, key.goroutine + key.tgid);
	calls->count++;
	return call;
}

void ptmod_go_call_remove(struct ptmod_go_calls *calls, struct ptmod_go_call *call)
{
	hash_del(&call->node);
	calls->count--;
	kfree(call);
}
