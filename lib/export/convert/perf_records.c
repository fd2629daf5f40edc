// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The records that the kernel would have given perf. */
#include <sys/mman.h>

#include "export/convert/perf.h"
#include "recording/trace.h"

#define RECORD_ALIGNMENT 8
#define COMM_SIZE 16
#define MAX_POKE 4096
#define MAX_PATH 4095

uint64_t perf_export_sample_type(const struct perf_export *perf)
{
	return PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_IDENTIFIER |
	       (perf->timed ? PERF_SAMPLE_TIME | PERF_SAMPLE_CPU : 0);
}

/* Returns the number of words. */
static size_t make_sample_id(const struct perf_export *perf, const struct perf_origin *origin,
			     uint64_t words[4])
{
	size_t count = 0;

	if (!origin)
		return 0;
	words[count++] = (uint32_t)origin->pid | (uint64_t)(uint32_t)origin->tid << 32;
	if (perf->timed) {
		words[count++] =
			origin->tsc ? ptmod_trace_tsc_to_ns(perf->job.trace, origin->tsc) : 0;
		words[count++] = (uint32_t)origin->cpu;
	}
	words[count++] = PERF_EXPORT_EVENT_ID;
	return count;
}

void perf_export_record(struct perf_export *perf, const struct perf_new_record *record)
{
	size_t size = record->size + record->tail_size, padding = -size % RECORD_ALIGNMENT;
	struct perf_event_header header = { record->type, record->misc, 0 };
	struct outbuf *out = &perf->job.out;
	uint64_t id[4];
	size_t id_size = make_sample_id(perf, record->origin, id) * sizeof(*id);

	header.size = sizeof(header) + size + padding + id_size;
	outbuf_write(out, &header, sizeof(header));
	outbuf_write(out, record->body, record->size);
	outbuf_write(out, record->tail, record->tail_size);
	outbuf_zeros(out, padding);
	outbuf_write(out, id, id_size);
}

/* Names a thread, unless perf knows it by that name already. */
static int write_name(struct perf_export *perf, const struct perf_origin *origin, bool exec,
		      struct ptmod_error *err)
{
	const char *name = ptmod_trace_thread_name(perf->job.trace, origin->tid, origin->tsc);
	struct perf_task_ids body = { origin->pid, origin->tid };
	uint64_t *known = map_insert(&perf->names, origin->tid, 0);
	char comm[COMM_SIZE] = "";

	if (!known)
		return error_nomem(err);
	if (!name)
		name = "unknown";
	if (*known == (uintptr_t)name && !exec)
		return 0;
	*known = (uintptr_t)name;
	memcpy(comm, name, strnlen(name, sizeof(comm) - 1));
	perf_export_record(perf, &(struct perf_new_record){
					 PERF_RECORD_COMM, exec ? PERF_RECORD_MISC_COMM_EXEC : 0,
					 &body, comm, sizeof(body), sizeof(comm), origin });
	return 0;
}

static int write_fork(struct perf_export *perf, const struct image_change *change,
		      const struct perf_origin *origin, struct ptmod_error *err)
{
	struct perf_fork body = { change->pid, change->parent, change->pid, change->parent,
				  ptmod_trace_tsc_to_ns(perf->job.trace, change->tsc) };
	uint64_t *known = map_find(&perf->names, origin->tid, 0);

	perf_export_record(perf, &(struct perf_new_record){ .type = PERF_RECORD_FORK,
							    .body = &body,
							    .size = sizeof(body),
							    .origin = origin });
	if (known)
		*known = 0;
	return write_name(perf, origin, false, err);
}

/* Of the records that name a CPU's thread, perf takes this one as it is, at its time. */
static int write_switch(struct perf_export *perf, const struct perf_origin *origin,
			struct ptmod_error *err)
{
	struct perf_task_ids body = { origin->pid, origin->tid };
	int status = write_name(perf, origin, false, err);

	perf_export_record(perf, &(struct perf_new_record){ .type = PERF_RECORD_ITRACE_START,
							    .body = &body,
							    .size = sizeof(body),
							    .origin = origin });
	return status;
}

int perf_export_map(struct perf_export *perf, const struct placement *placement,
		    const struct perf_origin *origin, struct ptmod_error *err)
{
	const struct ptmod_object *object =
		ptmod_mapping_get(perf->job.trace, placement->mapping)->object;
	struct perf_mmap2 body = {
		.map = { origin->pid, origin->tid, placement->first,
			 placement->last - placement->first + 1, 0 },
		.prot = PROT_READ | PROT_EXEC,
		.flags = MAP_PRIVATE,
	};
	struct perf_new_record record = { .type = PERF_RECORD_MMAP2,
					  .misc = PERF_RECORD_MISC_USER,
					  .body = &body,
					  .size = sizeof(body),
					  .origin = origin };
	const char *path;
	int status;

	if (object->kind == PTMOD_OBJECT_KERNEL || object->kind == PTMOD_OBJECT_ANONYMOUS)
		return 0;
	status = code_file_of(&perf->files, placement, &path, &body.map.offset, err);
	if (status)
		return status;
	if (!path || strlen(path) > MAX_PATH) {
		perf_export_unknown(perf, placement, origin);
		return 0;
	}
	if (object->build_id_size && object->build_id_size <= PERF_BUILD_ID_SIZE &&
	    !code_is_shadowed(&perf->files, object)) {
		record.misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
		body.build_id_size = object->build_id_size;
		memcpy(body.build_id, object->build_id, object->build_id_size);
	}
	record.tail = path;
	record.tail_size = strlen(path) + 1;
	perf_export_record(perf, &record);
	return 0;
}

static void write_kernel_map(struct perf_export *perf)
{
	static const char name[] = "[kernel.kallsyms]_text";
	const struct ptmod_range *text = &perf->kernel_text;
	struct perf_mmap body = { -1, 0, text->first, text->last - text->first, text->first };

	perf_export_record(perf,
			   &(struct perf_new_record){ PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL,
						      &body, name, sizeof(body), sizeof(name),
						      &(struct perf_origin){ .pid = -1 } });
}

static void write_poke(struct perf_export *perf, const struct placement *placement, bool undo,
		       const struct perf_origin *origin)
{
	uint64_t size = placement->last - placement->first + 1;
	uint8_t old_and_new[2 * MAX_POKE];

	for (uint64_t done = 0, part; done < size; done += part) {
		struct perf_text_poke body;

		part = min_u64(size - done, MAX_POKE);
		body = (struct perf_text_poke){ placement->first + done, part, part };
		memcpy(old_and_new, placement->bytes + done + (undo ? 0 : size), part);
		memcpy(old_and_new + part, placement->bytes + done + (undo ? size : 0), part);
		perf_export_record(perf, &(struct perf_new_record){ PERF_RECORD_TEXT_POKE,
								    PERF_RECORD_MISC_KERNEL, &body,
								    old_and_new, sizeof(body),
								    2 * part, origin });
	}
}

static int write_change(struct perf_export *perf, const struct image_change *change,
			struct ptmod_error *err)
{
	int32_t pid = perf_export_id(change->pid);
	struct perf_origin origin = { pid, pid, 0, change->tsc };
	int status;

	switch (change->type) {
	case IMAGE_CHANGE_MAP:
		status = perf_export_map(perf, change->placement, &origin, err);
		if (status || change->pid < 0 || image_has_only_maps(perf->job.trace->image))
			return status;
		fallthrough;
	case IMAGE_CHANGE_BYTES:
		return perf_export_copies(perf, change, &origin, err);
	case IMAGE_CHANGE_UNKNOWN:
		perf_export_unknown(perf, change->placement, &origin);
		return 0;
	case IMAGE_CHANGE_POKE:
		write_poke(perf, change->placement, false, &origin);
		return 0;
	case IMAGE_CHANGE_FORK:
		return write_fork(perf, change, &origin, err);
	case IMAGE_CHANGE_EXEC:
		return write_name(perf, &origin, change->tsc != 0, err);
	case IMAGE_CHANGE_SWITCH:
		origin.tid = perf_export_id(change->tid);
		origin.cpu = change->cpu;
		return write_switch(perf, &origin, err);
	}
	return 0;
}

/* The copy of the kernel may be younger than some patches, and perf only applies them forwards. */
static void undo_pokes(struct perf_export *perf)
{
	for (size_t i = perf->changes.all.len; i--;) {
		const struct image_change *change = &perf->changes.all.at[i];

		if (change->type == IMAGE_CHANGE_POKE)
			write_poke(perf, change->placement, true,
				   &(struct perf_origin){ .pid = -1 });
	}
}

int perf_export_sideband(struct perf_export *perf, struct ptmod_error *err)
{
	int status = 0;

	map_free(&perf->names);
	perf->copies_offset = 0;
	if (perf->kernel_text.first) {
		write_kernel_map(perf);
		undo_pokes(perf);
	}
	for (size_t i = 0; !status && i < perf->changes.all.len; i++)
		status = write_change(perf, &perf->changes.all.at[i], err);
	return status;
}
