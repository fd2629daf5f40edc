// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Waits and system calls come in records that mix threads. A slice keeps those of its own threads in
 * its time, and each thread's nearest on both sides: a wait may begin or end at any distance.
 */
#include "export/slice/slice.h"
#include "sideband/task_events.h"

static struct byte_reader events_of(const struct sideband *record)
{
	return (struct byte_reader){ .at = record->bytes,
				     .end = (const uint8_t *)record->bytes + record->nr_bytes };
}

/* How far outside the slice's trace the event lies; 0 inside. */
static uint64_t distance_of(const struct slice *slice, const struct task_event *event)
{
	if (event->tsc < slice->first_tsc)
		return slice->first_tsc - event->tsc;
	return event->tsc > slice->last_tsc ? event->tsc - slice->last_tsc : 0;
}

int slice_survey_events(struct slice *slice, const struct sideband *record)
{
	struct byte_reader in = events_of(record);
	struct task_event_base base = { 0 };
	struct task_event event;

	while (task_event_unpack(&in, &base, &event)) {
		uint64_t distance = distance_of(slice, &event), *place, *nearest;

		if (!distance || !map_find(&slice->usage.lanes, (uint32_t)event.tid, 0))
			continue;
		place = map_insert(&slice->near_places, (uint32_t)event.tid,
				   event.tsc < slice->first_tsc);
		if (!place || (!*place && vec_push(&slice->near, (struct near_events){ { 0 } })))
			return error_nomem(slice->err);
		*place = *place ?: slice->near.len;
		nearest = slice->near.at[*place - 1].distances;
		for (size_t i = 0; i < NEAR_EVENTS && distance; i++) {
			uint64_t farther = nearest[i];

			if (farther && farther <= distance)
				continue;
			nearest[i] = distance;
			distance = farther;
		}
	}
	return 0;
}

static bool is_needed(const struct slice *slice, const struct task_event *event)
{
	uint64_t distance = distance_of(slice, event), limit;
	const uint64_t *place;

	if (event->kind == TASK_MISSED)
		return event->tid <= 0 || slice_keeps_thread(slice, event->tid);
	if (!distance)
		return slice_keeps_thread(slice, event->tid);
	place = map_find(&slice->near_places, (uint32_t)event->tid, event->tsc < slice->first_tsc);
	limit = place ? slice->near.at[*place - 1].distances[NEAR_EVENTS - 1] : 0;
	return place && (!limit || distance <= limit);
}

/* Even a record without events says which kinds were recorded, so the first stays. */
int slice_copy_events(struct slice *slice, const struct sideband *original)
{
	struct task_event_base base = { 0 }, new_base = { 0 };
	struct byte_reader in = events_of(original);
	struct sideband record = *original;
	struct byte_writer kept = { 0 };
	struct task_event event;
	int status = 0;

	while (task_event_unpack(&in, &base, &event)) {
		uint8_t packed[TASK_EVENT_MAX_BYTES];

		if (!is_needed(slice, &event))
			continue;
		if (slice->pid >= 0 && event.kind <= TASK_WAKEUP &&
		    event.wait.other.pid != slice->pid)
			task_event_hide_other(&event);
		bytes_put(&kept, packed, task_event_pack(packed, &new_base, &event) - packed);
	}
	record.bytes = kept.bytes.at;
	record.nr_bytes = kept.bytes.len;
	if (kept.failed)
		status = error_nomem(slice->err);
	else if (kept.bytes.len || slice->event_flags != record.flags + 1u)
		status = writer_add(slice->writer, &record, slice->err);
	slice->event_flags = record.flags + 1u;
	vec_free(&kept.bytes);
	return status;
}
