// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* An event is a row of varints. Documentation/format.md lists them. */
#include "sideband/task_events.h"
#include "util/varint.h"

static uint8_t *pack_wait(uint8_t *to, const struct task_event *event)
{
	const struct other_task *other = &event->wait.other;
	size_t size = strnlen(other->name, sizeof(other->name) - 1);
	uint64_t on_cpu = event->wait.on_cpu_tsc;

	to = put_varint(to, event->wait.cause);
	to = put_varint(to, on_cpu ? on_cpu - min_u64(on_cpu, event->tsc) + 1 : 0);
	to = put_varint(to, zigzag(other->pid));
	to = put_varint(to, zigzag(other->tid));
	return mempcpy(put_varint(to, size), other->name, size);
}

uint8_t *task_event_pack(uint8_t *to, struct task_event_base *base, const struct task_event *event)
{
	to = put_varint(to, event->kind);
	to = put_varint(to, zigzag((int64_t)event->tid - base->tid));
	to = put_varint(to, zigzag(event->tsc - base->tsc));
	*base = (struct task_event_base){ event->tid, event->tsc };
	switch (event->kind) {
	case TASK_OFF_CPU:
	case TASK_WAKEUP:
		return pack_wait(to, event);
	case TASK_SYSCALL:
	case TASK_SYSCALL_I386:
		to = put_varint(put_varint(to, event->syscall.number), event->syscall.ip);
		to = put_varint(to, event->syscall.nr_args);
		for (size_t i = 0; i < event->syscall.nr_args; i++)
			to = put_varint(to, zigzag(event->syscall.args[i]));
		return to;
	case TASK_RESULT:
	case TASK_PUT_OFF:
		to = put_varint(to, zigzag(event->result.value));
		return put_varint(to, event->tsc - event->result.syscall_tsc);
	default:
		to = put_varint(to, event->missed.what);
		return put_varint(to, event->tsc - event->missed.since);
	}
}

static uint64_t get_at_most(struct byte_reader *in, uint64_t most)
{
	uint64_t value = get_varint(in);

	in->failed |= value > most;
	return in->failed ? 0 : value;
}

static void unpack_wait(struct byte_reader *in, struct task_event *event)
{
	struct other_task *other = &event->wait.other;
	uint64_t on_cpu;

	event->wait.cause = get_at_most(in, event->kind == TASK_OFF_CPU ? PTMOD_WAIT_BLOCKED :
									  PTMOD_WAKER_SOFTIRQ);
	on_cpu = get_varint(in);
	event->wait.on_cpu_tsc = on_cpu ? event->tsc + on_cpu - 1 : 0;
	other->pid = (int32_t)unzigzag(get_varint(in));
	other->tid = (int32_t)unzigzag(get_varint(in));
	memset(other->name, 0, sizeof(other->name));
	bytes_get(in, other->name, get_at_most(in, sizeof(other->name) - 1));
}

bool task_event_unpack(struct byte_reader *in, struct task_event_base *base,
		       struct task_event *event)
{
	if (in->at == in->end)
		return false;
	event->kind = get_at_most(in, NR_TASK_EVENT_KINDS - 1);
	event->tid = base->tid = (int32_t)(base->tid + unzigzag(get_varint(in)));
	event->tsc = base->tsc += unzigzag(get_varint(in));
	switch (event->kind) {
	case TASK_OFF_CPU:
	case TASK_WAKEUP:
		unpack_wait(in, event);
		break;
	case TASK_SYSCALL:
	case TASK_SYSCALL_I386:
		event->syscall.number = get_varint(in);
		event->syscall.ip = get_varint(in);
		event->syscall.nr_args = get_at_most(in, SYSCALL_MAX_ARGS);
		for (size_t i = 0; i < event->syscall.nr_args; i++)
			event->syscall.args[i] = unzigzag(get_varint(in));
		break;
	case TASK_RESULT:
	case TASK_PUT_OFF:
		event->result.value = unzigzag(get_varint(in));
		event->result.syscall_tsc = event->tsc - get_at_most(in, event->tsc);
		break;
	default:
		event->missed.what = get_varint(in);
		event->missed.since = event->tsc - get_at_most(in, event->tsc);
	}
	return !in->failed;
}
