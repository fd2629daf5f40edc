// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Files are added by the threads that pass sideband and read by the workers. None is freed before
 * the end, so its bytes can be read outside the lock.
 */
#include <unistd.h>

#include "capture/live/code.h"

static uint64_t new_number(void *arg)
{
	struct live_code *code = arg;

	return __atomic_add_fetch(&code->nr_numbers, 1, __ATOMIC_RELAXED);
}

static uint8_t *read_file(const struct file_copy *copy)
{
	uint8_t *bytes = copy->size && copy->size <= IMAGE_MAX_FILE ? malloc(copy->size) : NULL;
	ssize_t got;

	for (uint64_t done = 0; bytes && done < copy->size; done += got) {
		got = pread(copy->fd, bytes + done, copy->size - done, (off_t)done);
		if (got <= 0) {
			free(bytes);
			return NULL;
		}
	}
	return bytes;
}

static void keep_file(void *arg, const struct file_copy *copy)
{
	struct sideband record = { SIDEBAND_FILE,
				   .file = { copy->number, copy->size, .owner = copy->number } };
	uint8_t *bytes = read_file(copy), **slot;
	struct live_code *code = arg;

	pthread_mutex_lock(&code->lock);
	slot = vec_slot(&code->files, copy->number);
	if (slot)
		*slot = bytes;
	else
		free(bytes);
	pthread_mutex_unlock(&code->lock);
	if (!slot || !bytes)
		record.name = "a program or library could not be copied, so its code is missing";
	code->record(code->arg, &record);
}

static void pass_record(void *arg, const struct sideband *record)
{
	const struct live_code *code = arg;

	code->record(code->arg, record);
}

int live_code_init(struct live_code *code, void (*record)(void *arg, const struct sideband *record),
		   void *arg)
{
	const struct file_store store = { new_number, keep_file, pass_record, code };

	*code = (struct live_code){ file_versions_open(&store), record, arg,
				    .lock = PTHREAD_MUTEX_INITIALIZER };
	return code->versions ? 0 : -ENOMEM;
}

void live_code_fini(struct live_code *code)
{
	file_versions_close(code->versions);
	vec_for_each(bytes, &code->files)
		free(*bytes);
	vec_free(&code->files);
}

void live_code_add(struct live_code *code, const struct sideband *record)
{
	struct tracked_file *file;

	if (record->type == SIDEBAND_CLOCK)
		file_versions_set_clock(code->versions, record);
	if (record->type != SIDEBAND_MAP || *record->name == '[' || is_anonymous(record->name) ||
	    is_jitdump(record->name)) {
		code->record(code->arg, record);
		return;
	}
	file = file_versions_add_map(code->versions, record);
	if (file)
		file_versions_copy(code->versions, file);
}

int live_code_read(void *arg, uint64_t file, uint64_t offset, void *to, size_t size)
{
	struct live_code *code = arg;
	const uint8_t *bytes;

	pthread_mutex_lock(&code->lock);
	bytes = code->files.at[file];
	pthread_mutex_unlock(&code->lock);
	memcpy(to, bytes + offset, size);
	return 0;
}
