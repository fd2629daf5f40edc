// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A guest's tasks. The driver notes a vCPU's task and its count of switches as each span begins,
 * so the next note of that vCPU says how many switches the span has and to whom the last one led.
 */
#include "image/image_private.h"

#define MAX_TASKS (1 << 20)
#define MAX_NAME 16

struct turn {
	struct guest_turn public;
	uint32_t vm, switches;
};

static uint64_t thread_key(int32_t vm, int32_t tid)
{
	return (uint64_t)(uint32_t)vm << 32 | (uint32_t)tid;
}

/* A task gets a new number with each name. Returns it, or a negative errno. */
static int find_task(struct image *image, const struct sideband *record, const char *name,
		     struct ptmod_error *err)
{
	struct ptmod_guest_task task = { record->pid, record->guest_task.pid,
					 record->guest_task.tid, .name = name,
					 .process_name = name };
	struct guests *guests = &image->guests;
	uint64_t *number = map_insert(&guests->task_index,
				      hash_bytes(&task, 3 * sizeof(int32_t), record->guest_task.vm),
				      (uintptr_t)name);
	void *kept;

	if (!number || *number)
		return number ? (int)*number : error_nomem(err);
	if (guests->tasks.len == limit_for(image->info, MAX_TASKS))
		return error_too_many(image->info, "tasks of guests", guests->tasks.len, err);
	task.first_tsc = record->tsc;
	kept = pool_copy(&image->pool, &task, sizeof(task));
	if (!kept || vec_push(&guests->tasks, kept))
		return error_nomem(err);
	*number = guests->tasks.len;
	return (int)*number;
}

/* Records come in any order, and a thread may go back to a name that it has had. */
static int note_name(struct guests *guests, uint32_t number, uint64_t tsc)
{
	struct ptmod_guest_task *task = guests->tasks.at[number - 1];

	task->first_tsc = min_u64(task->first_tsc, tsc);
	return histories_add(&guests->task_names, thread_key(task->vm, task->tid),
			     (struct history_entry){ tsc, number, .pointer = task });
}

int guest_add_task(struct image *image, const struct sideband *record, struct ptmod_error *err)
{
	const char *text = record->name ?: "";
	const char *name = pool_intern(&image->pool, text, strnlen(text, MAX_NAME));
	struct turn *turn = pool_alloc(&image->pool, sizeof(*turn));
	struct history_entry entry = { record->tsc, ++image->order, .pointer = turn };
	struct guest_vm_image *vm;
	int ret = name && turn ?
			  guest_find_vm(image, record->guest_task.vm, record->pid, &vm, err) :
			  error_nomem(err);

	if (ret || record->guest_task.pid < 0 || record->guest_task.tid < 0)
		return ret;
	ret = find_task(image, record, name, err);
	image->changed = true;
	if (ret > 0 && note_name(&image->guests, ret, record->tsc))
		return error_nomem(err);
	if (ret < 0 || record->tid < 0)
		return ret < 0 ? ret : 0;
	vm->has_tasks = true;
	*turn = (struct turn){ { .first = ret },
			       record->guest_task.vm,
			       record->guest_task.switches };
	return histories_add(&image->guests.turns, record->tid, entry) ? error_nomem(err) : 0;
}

static void end_turn(const struct guests *guests, struct turn *turn, const struct turn *next)
{
	struct guest_turn *public = &turn->public;

	public->last = 0;
	public->nr_switches = UINT32_MAX;
	if (!next || next->vm != turn->vm)
		return;
	/* The count goes up an instruction or two before the task is chosen. */
	if (next->switches == turn->switches && guests->tasks.at[next->public.first - 1]->tid !=
							guests->tasks.at[public->first - 1]->tid)
		return;
	public->last = next->public.first;
	public->nr_switches = next->switches - turn->switches;
}

static const struct ptmod_guest_task *thread_at(const struct guests *guests, int32_t vm,
						int32_t tid, uint64_t tsc)
{
	const struct history *names = histories_find(&guests->task_names, thread_key(vm, tid));

	return names ? history_at(names, tsc, NULL)->pointer : NULL;
}

/* An id may have been used again, by a thread of another process. */
static void name_task(const struct guests *guests, struct ptmod_guest_task *task)
{
	const struct ptmod_guest_task *leader =
		thread_at(guests, task->vm, task->pid, task->first_tsc);
	const struct ptmod_guest_task *last = thread_at(guests, task->vm, task->tid, UINT64_MAX);

	if (leader && leader->pid == task->pid && task->pid != task->tid)
		task->process_name = leader->name;
	task->last = last->pid == task->pid ? last : task;
}

void guest_commit_tasks(struct image *image)
{
	struct guests *guests = &image->guests;

	histories_sort(&guests->turns);
	histories_sort(&guests->task_names);
	vec_for_each(turns, &guests->turns.all) {
		const struct history_entry *end = turns->entries.at + turns->entries.len;

		vec_for_each(entry, &turns->entries)
			end_turn(guests, entry->pointer, entry + 1 < end ? entry[1].pointer : NULL);
	}
	vec_for_each(task, &guests->tasks)
		name_task(guests, *task);
}

const struct guest_turn *guest_turn_at(const struct image *image, int32_t tid, uint64_t tsc)
{
	const struct history *turns = histories_find(&image->guests.turns, tid);
	const struct history_entry *entry = turns ? history_at(turns, tsc, NULL) : NULL;

	return entry && entry->tsc == tsc ? entry->pointer : NULL;
}

bool image_guest_switches(const struct image *image, int32_t tid, uint64_t tsc)
{
	const struct guest_turn *turn = guest_turn_at(image, tid, tsc);

	return turn && turn->nr_switches;
}

uint32_t image_guest_task_at(const struct image *image, int32_t tid, uint64_t tsc, uint64_t max_age)
{
	const struct history *entries = histories_find(&image->guests.entries, tid);
	uint64_t began = entries ? history_at(entries, tsc, NULL)->tsc : 0;
	const struct guest_turn *turn = guest_turn_at(image, tid, began);

	return turn && tsc - began <= max_age ? turn->first : 0;
}

const struct ptmod_guest_task *image_guest_task(const struct image *image, uint32_t number)
{
	return number - 1ul < image->guests.tasks.len ? image->guests.tasks.at[number - 1] : NULL;
}

/* The kernel cuts names short, so that one given in full matches too. */
static bool is_called(const char *kept, const char *name)
{
	return !strncmp(kept, name, MAX_NAME - 1);
}

bool guest_task_matches(const struct ptmod_guest_task *task, int32_t pid, int32_t tid,
			const char *name)
{
	if (!task)
		return !pid && !tid && !name;
	return (!pid || pid == task->pid) && (!tid || tid == task->tid) &&
	       (!name || is_called(task->name, name) || is_called(task->process_name, name));
}
