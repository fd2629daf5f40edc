// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The address spaces of processes. A struct process lasts from a fork or exec to the next of its
 * pid; a pid that was there already gets one at time 0. Its space holds the maps that came during
 * it, over its parent's as they were at the fork.
 */
#include "image/image_private.h"

#define KERNEL_NAME "[kernel]"

/* A process, and where it stands among those of its pid. */
struct process_ref {
	const struct history *starts;
	const struct history_entry *start;
};

bool is_anonymous(const char *path)
{
	return (*path != '/' && !starts_with(path, "[vdso")) || starts_with(path, "//") ||
	       starts_with(path, "/dev/zero") || starts_with(path, "/anon_hugepage") ||
	       starts_with(path, "/SYSV");
}

static enum ptmod_object_kind kind_of(const struct sideband *record, const char *path)
{
	if (record->pid == SIDEBAND_KERNEL_PID)
		return PTMOD_OBJECT_KERNEL;
	if (is_jitdump(path))
		return PTMOD_OBJECT_JIT;
	return is_anonymous(path) ? PTMOD_OBJECT_ANONYMOUS : PTMOD_OBJECT_FILE;
}

/* Maps share an object if their keys are equal. */
static uint64_t object_key(const struct sideband *record, const char *path,
			   enum ptmod_object_kind kind)
{
	uint64_t key = hash_bytes(path, strlen(path), kind);

	if (record->map.object)
		return 0;
	if (!strcmp(path, ARENA_NAME))
		return key;
	if (kind == PTMOD_OBJECT_ANONYMOUS || kind == PTMOD_OBJECT_JIT)
		return key + record->pid;
	if (*path == '[')
		key += record->map.address <= UINT32_MAX;
	return record->nr_bytes ? hash_bytes(record->bytes, record->nr_bytes, key) :
				  hash_bytes(&record->map.inode, sizeof(record->map.inode), key);
}

struct object *process_object_for(struct image *image, const struct sideband *record,
				  struct ptmod_error *err)
{
	const char *path = record->name && *record->name ? record->name : "//anon";
	struct build_id id = build_id_from(record->bytes, record->nr_bytes);
	enum ptmod_object_kind kind = kind_of(record, path);
	struct object *object;
	uint64_t *slot;

	if (starts_with(path, "[kernel.kallsyms]"))
		path = KERNEL_NAME;
	else if (starts_with(path, "//anon"))
		path = "[anon]";
	slot = map_insert(&image->object_index, record->map.object, object_key(record, path, kind));
	if (!slot) {
		error_nomem(err);
		return NULL;
	}
	if (*slot)
		return image->objects.at[*slot - 1];
	object = object_create(image, kind, path, err);
	if (!object)
		return NULL;
	*slot = image->objects.len;
	object->stored = record->map.object;
	object->inode = record->map.inode;
	object->pid = record->pid;
	object->is_arena = !strcmp(path, ARENA_NAME);
	object->is_32_bit = record->map.address <= UINT32_MAX;
	object_set_build_id(object, &id);
	if (kind == PTMOD_OBJECT_JIT &&
	    vec_push(&image->jitdumps, (struct jitdump){ object, record->tsc })) {
		error_nomem(err);
		return NULL;
	}
	return object;
}

/* Kernel code is stored as it lay in memory, so its maps are its segments. */
static int add_kernel_segment(struct object *object, const struct sideband *record)
{
	struct segment segment = {
		.address = record->map.address,
		.offset = record->map.offset,
		.size = record->map.size,
		.executable = !(record->flags & SIDEBAND_DATA),
	};

	if (object->public.kind != PTMOD_OBJECT_KERNEL || !object->stored ||
	    object->segments.len == OBJECT_MAX_SEGMENTS)
		return 0;
	return vec_push(&object->segments, segment);
}

int process_add_map(struct image *image, const struct sideband *record, struct ptmod_error *err)
{
	struct object *object;
	int number;

	if (!record->map.size)
		return 0;
	object = process_object_for(image, record, err);
	if (!object)
		return -ENOMEM;
	if (add_kernel_segment(object, record))
		return error_nomem(err);
	if (object->public.kind == PTMOD_OBJECT_JIT || record->flags & SIDEBAND_DATA)
		return 0;
	number = image_map(object, &image->maps, record, NULL, err);
	return number < 0 ? number : 0;
}

static int add_process(struct image *image, int32_t pid, int32_t parent, struct history_entry start)
{
	struct process *process = pool_alloc(&image->pool, sizeof(*process));

	if (!process)
		return -ENOMEM;
	process->parent = parent;
	start.pointer = process;
	return histories_add(&image->starts, pid, start);
}

int process_add_start(struct image *image, const struct sideband *record, struct ptmod_error *err)
{
	int32_t parent = record->type == SIDEBAND_FORK ? record->parent.pid : -1;
	struct history_entry start = { .tsc = record->tsc, .order = ++image->order };

	if (record->pid < 0 || record->pid == parent)
		return 0;
	image->changed = true;
	return add_process(image, record->pid, parent, start) ? error_nomem(err) : 0;
}

/* Gives a process to each process that has code from before its first fork or exec. */
static int add_existing_processes(struct image *image, const struct histories *layers)
{
	histories_sort(&image->starts);
	vec_for_each(layer, &layers->all) {
		const struct history *starts = histories_find(&image->starts, layer->key);
		const struct history_entry *first = layer->entries.at;

		if ((int32_t)layer->key == SIDEBAND_KERNEL_PID || !first ||
		    (starts && history_rank(starts, first->tsc, first->order)))
			continue;
		if (add_process(image, (int32_t)layer->key, -1, (struct history_entry){ 0 }))
			return -ENOMEM;
	}
	histories_sort(&image->starts);
	return 0;
}

static const struct history_entry *next_start(const struct process_ref *ref)
{
	const struct history_entry *end = ref->starts->entries.at + ref->starts->entries.len;

	return ref->start + 1 < end ? ref->start + 1 : NULL;
}

/* The entries of @layers that fall in a process. */
static struct range_map layer_during(const struct histories *layers, const struct process_ref *ref)
{
	const struct history *history = histories_find(layers, ref->starts->key);
	const struct history_entry *next = next_start(ref);
	size_t first, end;

	if (!history)
		return (struct range_map){ 0 };
	first = history_rank(history, ref->start->tsc, ref->start->order);
	end = next ? history_rank(history, next->tsc, next->order) : history->entries.len;
	return (struct range_map){ .entries = history->entries.at + first,
				   .nr_entries = end - first };
}

static const struct process *parent_of(const struct image *image, const struct history_entry *start)
{
	const struct process *process = start->pointer;
	const struct history *starts = histories_find(&image->starts, process->parent);
	size_t rank = starts ? history_rank(starts, start->tsc, start->order) : 0;

	return rank ? starts->entries.at[rank - 1].pointer : NULL;
}

static struct space *parent_space(const struct image *image, const struct history_entry *start)
{
	const struct process *parent = parent_of(image, start);

	return parent ? parent->space : NULL;
}

static void note_losses(const struct image *image, const struct history_entry *start)
{
	const struct process *parent = parent_of(image, start);
	struct process *process = start->pointer;

	process->lost_from =
		parent && parent->lost_from <= start->tsc ? 0 : loss_first_doubt(image, start->tsc);
}

static bool changes_after(const struct range_map *layer, uint64_t tsc)
{
	return layer->nr_entries && layer->entries[layer->nr_entries - 1].tsc > tsc;
}

/* A child that maps nothing shares its parent's space, and so the decoder's cache. */
static int assign_space(struct image *image, const struct process_ref *ref)
{
	struct range_map maps = layer_during(&image->maps, ref);
	struct range_map jit = layer_during(&image->jit, ref);
	struct range_map copies = layer_during(&image->copies, ref);
	struct space *parent = parent_space(image, ref->start);
	struct process *process = ref->start->pointer;
	uint64_t tsc = ref->start->tsc;

	process->space = parent;
	if (!process->own && !maps.nr_entries && !jit.nr_entries && !copies.nr_entries &&
	    !(parent && (changes_after(&parent->maps, tsc) || changes_after(&parent->jit, tsc) ||
			 parent->copies.nr_entries)))
		return 0;
	if (!process->own)
		process->own = space_create(image);
	if (!process->own)
		return -ENOMEM;
	range_map_set(&process->own->maps, maps.entries, maps.nr_entries);
	range_map_set(&process->own->jit, jit.entries, jit.nr_entries);
	range_map_set(&process->own->copies, copies.entries, copies.nr_entries);
	process->own->parent = parent;
	process->own->fork_tsc = tsc;
	process->space = process->own;
	return 0;
}

/* At the pid's next start, or at the exit of its first thread. */
static void note_end(const struct image *image, const struct process_ref *ref)
{
	const struct history *exits = histories_find(&image->exits, ref->starts->key);
	size_t rank = exits ? history_rank(exits, ref->start->tsc, UINT64_MAX) : 0;
	struct space *space = ((struct process *)ref->start->pointer)->space;
	uint64_t end = next_start(ref) ? next_start(ref)->tsc : UINT64_MAX;

	if (exits && rank < exits->entries.len)
		end = min_u64(end, exits->entries.at[rank].tsc);
	if (space)
		space->end_tsc = max_u64(space->end_tsc, end);
}

static int compare_starts(const void *left, const void *right)
{
	const struct process_ref *a = left, *b = right;

	return history_entry_compare(a->start, b->start) ?:
		       (a->starts > b->starts) - (a->starts < b->starts);
}

/* In order of start, so that parents come first. */
static int assign_spaces(struct image *image)
{
	VEC(struct process_ref) refs = { 0 };
	int ret = 0;

	vec_for_each(starts, &image->starts.all) {
		vec_for_each(start, &starts->entries)
			ret = ret ? ret : vec_push(&refs, (struct process_ref){ starts, start });
	}
	vec_sort(&refs, compare_starts);
	vec_for_each(ref, &refs) {
		ret = ret ? ret : assign_space(image, ref);
		note_end(image, ref);
		note_losses(image, ref->start);
	}
	vec_free(&refs);
	return ret;
}

static void set_kernel_layer(struct range_map *layer, const struct histories *layers)
{
	const struct history *history = histories_find(layers, SIDEBAND_KERNEL_PID);

	if (history)
		range_map_set(layer, history->entries.at, history->entries.len);
}

int process_commit(struct image *image, struct ptmod_error *err)
{
	struct space *kernel = image->spaces.at[SPACE_KERNEL];

	histories_sort(&image->maps);
	histories_sort(&image->jit);
	histories_sort(&image->pokes);
	histories_sort(&image->copies);
	histories_sort(&image->exits);
	losses_commit(image);
	set_kernel_layer(&kernel->maps, &image->maps);
	set_kernel_layer(&kernel->jit, &image->jit);
	set_kernel_layer(&kernel->pokes, &image->pokes);
	set_kernel_layer(&kernel->copies, &image->copies);
	if (!add_existing_processes(image, &image->maps) &&
	    !add_existing_processes(image, &image->copies) &&
	    !add_existing_processes(image, &image->jit) && !assign_spaces(image))
		return 0;
	if (image->spaces.len == limit_for(image->info, IMAGE_MAX_SPACES))
		return error_too_many(image->info, "address spaces", image->spaces.len, err);
	return error_nomem(err);
}

static int32_t cpu_of(const struct image *image, uint32_t stream)
{
	return stream < image->stream_cpus.len ? image->stream_cpus.at[stream] : -1;
}

const struct history *image_switch_marks(const struct image *image, uint32_t stream)
{
	return histories_find(&image->switch_marks, cpu_of(image, stream));
}

static void find_thread(const struct image *image, const struct image_query *query,
			struct image_context *context)
{
	int32_t cpu = cpu_of(image, query->stream);
	const struct history *switches = query->switches ?: histories_find(&image->switches, cpu);
	uint64_t who = UINT64_MAX;

	context->next_switch = UINT64_MAX;
	if (switches && switches->entries.len) {
		const struct history_entry *turn =
			history_at(switches, query->turn_tsc ?: query->tsc, &context->next_switch);

		who = turn->number;
		context->left_out =
			image->left_out.len && map_find(&image->left_out, turn->order, 0);
	}
	if (!query->turn_tsc)
		context->valid_until = min_u64(context->valid_until, context->next_switch);
	context->pid = (int32_t)(who >> 32);
	context->tid = (int32_t)who;
}

void process_resolve(struct image *image, const struct image_query *query,
		     struct image_context *context)
{
	const struct history *starts;
	const struct process *process;

	if (query->tid == TRACE_TID_BY_TIME)
		find_thread(image, query, context);
	if (histories_find(&image->maps, SIDEBAND_KERNEL_PID) ||
	    histories_find(&image->jit, SIDEBAND_KERNEL_PID) ||
	    histories_find(&image->copies, SIDEBAND_KERNEL_PID))
		context->spaces[1] = SPACE_KERNEL;
	starts = histories_find(&image->starts, context->pid);
	if (!starts)
		return;
	process = history_at(starts, query->tsc, &context->valid_until)->pointer;
	if (query->tsc >= process->lost_from)
		return;
	context->valid_until = min_u64(context->valid_until, process->lost_from);
	if (process->space)
		context->spaces[0] = process->space->number;
}
