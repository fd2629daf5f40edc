/* SPDX-License-Identifier: GPL-2.0 */
/* The calls that are being timed in goroutines, which move between threads. */
#ifndef PTMOD_GO_CALLS_H
#define PTMOD_GO_CALLS_H

#include <linux/hashtable.h>
#include <linux/mutex.h>

#include "uapi/ptmod.h"

struct ptmod_go_key {
	unsigned long goroutine;
	u32 tgid;
	u32 trigger;
};

struct ptmod_go_call {
	struct hlist_node node;
	struct ptmod_go_key key;
	unsigned long depth; /* of its return address, below the top of a stack that can move */
	unsigned long target; /* that address */
	u64 start_ns;
	struct ptmod_call_registers registers;
};

struct ptmod_go_calls {
	struct mutex lock; /* for the table and its calls; nests inside a task's watch_lock */
	unsigned int count;
	DECLARE_HASHTABLE(table, 12);
};

struct ptmod_go_calls *ptmod_go_calls_alloc(void);
void ptmod_go_calls_free(struct ptmod_go_calls *calls);

/* Under the lock. */
struct ptmod_go_call *ptmod_go_call_find(struct ptmod_go_calls *calls, struct ptmod_go_key key);
struct ptmod_go_call *ptmod_go_call_add(struct ptmod_go_calls *calls, struct ptmod_go_key key);
void ptmod_go_call_remove(struct ptmod_go_calls *calls, struct ptmod_go_call *call);

#endif
