// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Copies the records that a slice needs, in their order. In a slice of one process, one of a type
 * that is not named here is kept only if it says that it is of that process.
 *
 * A forked process has its ancestors' code. Their records up to the fork stay, as far as that code
 * ran, but without a thread or a name, so that nothing lists them.
 */
#include "export/slice/slice.h"
#include "image/guest_space.h"
#include "image/relocated.h"
#include "recording/ptm/recording.h"

struct copier {
	struct slice *slice;
	struct map inodes; /* whose maps are needed, or one of whose later contents is */
	uint64_t watched, watched_kept; /* copies so far */
	VEC(struct sideband) near_switches; /* each CPU's nearest on each side of the trace */
	struct map switch_places; /* by CPU and side: the place in that, plus one */
	struct map guest_contents; /* that only other VMs have had so far: to its bytes */
	struct pool pool;
	bool hid_warnings;
};

static int add(struct copier *copier, const struct sideband *record)
{
	return writer_add(copier->slice->writer, record, copier->slice->err);
}

static bool is_own(const struct slice *slice, const struct sideband *record)
{
	if (slice->pid < 0 || record->pid == slice->pid)
		return true;
	return record->pid <= 0 && record->tid > 0 && slice_keeps_thread(slice, record->tid);
}

/* Returns the time of the fork, or 0. */
static uint64_t inherited_until(const struct slice *slice, int32_t pid, uint64_t tsc)
{
	vec_for_each(life, &slice->ancestors) {
		if (life->pid == pid && tsc >= life->from && tsc <= life->until)
			return life->until;
	}
	return 0;
}

static bool is_used(const struct slice *slice, uint64_t file)
{
	return map_find(&slice->usage.files, file, 0);
}

static int survey(void *arg, const struct sideband *record)
{
	struct copier *copier = arg;
	uint64_t inode = 0;

	if (record->type == SIDEBAND_TASK_EVENTS)
		return slice_survey_events(copier->slice, record);
	if (record->type == SIDEBAND_MAP && is_used(copier->slice, record->map.object))
		inode = record->map.inode;
	if (record->type == SIDEBAND_FILE_CHANGE && is_used(copier->slice, record->change.object))
		inode = record->change.inode;
	if (inode && !map_insert(&copier->inodes, inode, record->type))
		return error_nomem(copier->slice->err);
	return 0;
}

static bool has_inode(const struct copier *copier, uint64_t inode, enum sideband_type type)
{
	return map_find(&copier->inodes, inode, type);
}

static bool needs_code(const struct copier *copier, const struct sideband *record)
{
	const struct slice *slice = copier->slice;

	if (record->type == SIDEBAND_MAP && record->map.object)
		return is_used(slice, record->map.object) ||
		       has_inode(copier, record->map.inode, SIDEBAND_FILE_CHANGE);
	if (record->type == SIDEBAND_RELOCATED || image_is_relocated(slice->trace->image))
		return true;
	if (record->type == SIDEBAND_COPY)
		return usage_has_range(&slice->usage, record->copy.address, record->copy.size);
	return usage_has_range(&slice->usage, record->map.address, record->map.size);
}

static int copy_code(struct copier *copier, struct sideband *record)
{
	const struct slice *slice = copier->slice;
	bool is_copy = record->type == SIDEBAND_COPY;
	bool watched = is_copy && record->flags & SIDEBAND_WATCHED;

	copier->watched += watched;
	if (record->pid != SIDEBAND_KERNEL_PID && !is_own(slice, record)) {
		uint64_t since = is_copy ? min_u64(record->copy.since, record->tsc) : record->tsc;
		uint64_t until = inherited_until(slice, record->pid, since);

		if (!until)
			return 0;
		record->tid = -1;
		if (is_copy && record->tsc > until)
			record->nr_bytes = 0;
	}
	if (!needs_code(copier, record))
		return 0;
	copier->watched_kept += watched;
	return add(copier, record);
}

/* A check counts the copies before it, and holds only if none of those is lost. */
static int copy_check(struct copier *copier, struct sideband *record)
{
	if (record->count != copier->watched || !copier->watched_kept)
		return 0;
	record->count = copier->watched_kept;
	return add(copier, record);
}

/* A thread is born with its parent's name, and that parent may not be in the slice. */
static int copy_start(struct copier *copier, struct sideband *record)
{
	const struct slice *slice = copier->slice;
	struct sideband name = { SIDEBAND_COMM, .cpu = record->cpu, record->pid, record->tid,
				 .tsc = record->tsc };
	bool is_fork = record->type == SIDEBAND_FORK;

	if (slice->pid < 0)
		return add(copier, record);
	if (record->pid != slice->pid && !inherited_until(slice, record->pid, record->tsc))
		return 0;
	if (is_fork)
		record->parent.tid = -1;
	if (record->pid != slice->pid || !slice_keeps_thread(slice, record->tid)) {
		record->tid = -1;
		record->name = NULL;
		return is_fork && record->parent.pid == record->pid ? 0 : add(copier, record);
	}
	name.name = is_fork ? ptmod_trace_thread_name(slice->trace, name.tid, name.tsc) : NULL;
	return add(copier, record) ?: name.name ? add(copier, &name) : 0;
}

/* Of those before and after the trace, only each CPU's nearest says anything of it. */
static int copy_switch(struct copier *copier, const struct sideband *record)
{
	const struct slice *slice = copier->slice;
	struct sideband turn = *record;
	uint64_t *slot;

	/* Each time on a CPU has become a span. */
	turn.type = SIDEBAND_TURN;
	if (slice->pid >= 0)
		return turn.count && slice_keeps_thread(slice, turn.tid) ? add(copier, &turn) : 0;
	if (record->tsc >= slice->first_tsc && record->tsc <= slice->last_tsc)
		return add(copier, record);
	slot = map_insert(&copier->switch_places, (uint32_t)record->cpu,
			  record->tsc > slice->last_tsc);
	if (!slot || (!*slot && vec_push(&copier->near_switches, *record)))
		return error_nomem(slice->err);
	*slot = *slot ?: copier->near_switches.len;
	if (record->tsc < slice->first_tsc)
		copier->near_switches.at[*slot - 1] = *record;
	return 0;
}

static int copy_marks(struct copier *copier, struct sideband *record)
{
	const struct slice *slice = copier->slice;
	struct byte_writer kept = { 0 };
	struct sideband_mark mark;
	int status = 0;

	for (size_t at = 0; at + sizeof(mark) <= record->nr_bytes; at += sizeof(mark)) {
		memcpy(&mark, (const uint8_t *)record->bytes + at, sizeof(mark));
		if (slice_keeps_thread(slice, mark.tid) && mark.tsc >= slice->first_tsc &&
		    mark.tsc <= slice->last_tsc)
			bytes_put(&kept, &mark, sizeof(mark));
	}
	record->bytes = kept.bytes.at;
	record->nr_bytes = kept.bytes.len;
	if (kept.failed || kept.bytes.len)
		status = kept.failed ? error_nomem(slice->err) : add(copier, record);
	vec_free(&kept.bytes);
	return status;
}

/* A page's bytes come with the first VM that has them, which may be another. */
static int copy_guest_page(struct copier *copier, const struct sideband *original)
{
	struct sideband whole = *original, *record = &whole;
	uint8_t bytes[GUEST_PAGE_SIZE + 2 * GUEST_MASK_SIZE];
	uint64_t *held = map_insert(&copier->guest_contents, record->guest_code.content, 0);
	bool has_bytes = record->nr_bytes >= GUEST_PAGE_SIZE;

	if (!held)
		return error_nomem(copier->slice->err);
	if (!is_own(copier->slice, record)) {
		if (has_bytes)
			*held = (uintptr_t)pool_copy(&copier->pool, record->bytes, GUEST_PAGE_SIZE);
		return has_bytes && !*held ? error_nomem(copier->slice->err) : 0;
	}
	if (*held && record->nr_bytes <= sizeof(bytes) - GUEST_PAGE_SIZE) {
		memcpy(mempcpy(bytes, (void *)(uintptr_t)*held, GUEST_PAGE_SIZE), record->bytes,
		       record->nr_bytes);
		record->bytes = bytes;
		record->nr_bytes += GUEST_PAGE_SIZE;
		*held = 0;
	}
	return add(copier, record);
}

/* All stay, so that they keep their numbers and times. */
static int copy_snapshot(struct copier *copier, struct sideband *record)
{
	const struct slice *slice = copier->slice;

	if (record->tid > 0 && !slice_keeps_thread(slice, record->tid)) {
		record->pid = record->tid = -1;
		record->name = "left out";
		record->nr_bytes = 0;
	}
	if (record->tsc < slice->decode.from_tsc || record->tsc > slice->decode.to_tsc)
		record->nr_bytes = 0;
	return add(copier, record);
}

/* The command line, the scope and the filters may name other programs. */
static bool is_private_fact(const struct slice *slice, const struct sideband *record)
{
	static const char *const harmless[] = { "mode", "host", "kernel", "date" };

	for (size_t i = 0; record->name && i < ARRAY_SIZE(harmless); i++) {
		if (!strcmp(record->name, harmless[i]))
			return false;
	}
	return slice->pid >= 0;
}

static int copy_file(struct copier *copier, const struct sideband *record)
{
	struct slice *slice = copier->slice;
	bool is_needed = record->file.role == SIDEBAND_ROLE_PERF_MAP ?
				 slice->pid < 0 || record->file.owner == (uint32_t)slice->pid :
				 is_used(slice, record->file.owner);

	return is_needed ? slice_copy_file(slice, record) ?: add(copier, record) : 0;
}

static int copy_record(void *arg, const struct sideband *original)
{
	struct copier *copier = arg;
	const struct slice *slice = copier->slice;
	struct sideband record = *original;

	switch (record.type) {
	case SIDEBAND_MAP:
	case SIDEBAND_COPY:
	case SIDEBAND_CODE:
	case SIDEBAND_RELOCATED:
		return copy_code(copier, &record);
	case SIDEBAND_KSYMBOL:
		return needs_code(copier, &record) ? add(copier, &record) : 0;
	case SIDEBAND_CHECKED:
		return copy_check(copier, &record);
	case SIDEBAND_FORK:
	case SIDEBAND_EXEC:
		return copy_start(copier, &record);
	case SIDEBAND_SWITCH:
		return copy_switch(copier, &record);
	case SIDEBAND_MARKS:
		return copy_marks(copier, &record);
	case SIDEBAND_TASK_EVENTS:
		return slice_copy_events(copier->slice, &record);
	case SIDEBAND_SNAPSHOT:
		return copy_snapshot(copier, &record);
	case SIDEBAND_FILE:
		return copy_file(copier, &record);
	case SIDEBAND_FILE_CHANGE:
		if (!has_inode(copier, record.change.inode, SIDEBAND_MAP) &&
		    !has_inode(copier, record.change.inode, SIDEBAND_FILE_CHANGE))
			return 0;
		record.pid = record.tid = 0;
		return add(copier, &record);
	case SIDEBAND_TEXT_POKE:
	case SIDEBAND_LOST:
		record.pid = record.tid = SIDEBAND_KERNEL_PID;
		return add(copier, &record);
	case SIDEBAND_CLOCK:
	case SIDEBAND_MONOTONIC:
		return add(copier, &record);
	case SIDEBAND_GUEST_CODE:
		return copy_guest_page(copier, &record);
	case SIDEBAND_INFO:
		return is_private_fact(slice, &record) ? 0 : add(copier, &record);
	case SIDEBAND_WARNING:
		copier->hid_warnings |= slice->pid >= 0;
		return slice->pid >= 0 ? 0 : add(copier, &record);
	case SIDEBAND_SLICE:
	case SIDEBAND_SLICE_START:
		return 0;
	case SIDEBAND_COMM:
	case SIDEBAND_SIGNAL:
	case SIDEBAND_END:
		if (record.tid > 0 && !slice_keeps_thread(slice, record.tid))
			return 0;
		fallthrough;
	default:
		return is_own(slice, &record) ? add(copier, &record) : 0;
	}
}

int slice_copy_records(struct slice *slice)
{
	struct sideband warning = { SIDEBAND_WARNING,
				    .name = "the recorder's warnings are left out of this slice, "
					    "as they may name other processes" };
	struct copier copier = { .slice = slice };
	int status = recording_replay(slice->trace, survey, &copier, slice->err) ?:
			     recording_replay(slice->trace, copy_record, &copier, slice->err);

	vec_for_each(record, &copier.near_switches) {
		record->nr_bytes = 0;
		record->name = NULL;
		status = status ?: add(&copier, record);
	}
	if (!status && copier.hid_warnings)
		status = add(&copier, &warning);
	map_free(&copier.inodes);
	map_free(&copier.guest_contents);
	pool_free(&copier.pool);
	map_free(&copier.switch_places);
	vec_free(&copier.near_switches);
	return status;
}
