// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Keeps the recording's account of the kernel's code true. After one copy of everything, changes
 * come from three sources:
 *
 *   the driver     modules and BPF, copied before they could run, however late we read them
 *   perf           text pokes, and the names of BPF programs and of ftrace's and kprobes' pages
 *   the bracket    all other executable pages
 *
 * If the driver or perf has lost a record, all of the kernel is unknown until it is copied again.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "capture/collect/kernel.h"
#include "capture/collect/parts.h"
#include "uapi/ptmod.h"
#include "util/system.h"

/* The bracket may take this part of one CPU's time. */
#define CHECK_TIME_SHARE 50
#define NO_LOSS UINT64_MAX

/* A record of perf's, with its own copy of the name or the bytes. */
struct deferred {
	struct sideband record;
	char data[];
};

/* A BPF program that waits for its name. */
struct unnamed {
	uint64_t tsc, size;
	uint8_t code[];
};

struct kernel_text {
	struct output *output;
	struct live_kcore kcore;
	struct kernel_pages pages;
	int driver;
	struct bytes bytes; /* of the driver's last record */
	struct kernel_file module; /* that the driver is telling of */
	struct map unnamed; /* by address */
	uint64_t lost_since, hidden_since;
	uint64_t snapshot_tsc, snapshot_end_tsc;
	uint64_t next_check_ns;

	pthread_mutex_t lock; /* guards the next two */
	VEC(struct deferred *) deferred;
	bool out_of_memory;
};

static void note_loss(struct kernel_text *kernel, uint64_t since)
{
	kernel->lost_since = min_u64(kernel->lost_since, since);
}

static bool append(struct bytes *to, const struct bytes *from)
{
	if (vec_reserve(&to->all, from->all.len + 1) || !to->all.at || !from->all.at)
		return false;
	memcpy(to->all.at + to->all.len, from->all.at, from->all.len);
	return true;
}

static void take_module_part(struct kernel_text *kernel, const struct ptmod_kcode *record)
{
	struct kernel_file *file = &kernel->module;
	bool is_names = record->type == PTMOD_KCODE_SYMBOLS;

	snprintf(file->name, sizeof(file->name), "[%.*s]", (int)sizeof(record->name), record->name);
	file->tsc = record->tsc;
	if (!append(is_names ? &file->names : &file->code, &kernel->bytes)) {
		kernel->pages.out_of_memory = true;
	} else if (is_names) {
		file->names.all.len = record->nr_bytes;
		kernel_file_finish(kernel->output, file);
	} else {
		kernel_file_map(kernel->output, file, record->address, record->nr_bytes,
				record->type == PTMOD_KCODE_TEXT ? 0 : SIDEBAND_DATA);
	}
}

static void take_bpf(struct kernel_text *kernel, const struct ptmod_kcode *record)
{
	uint64_t address = record->address + record->entry, size = record->length - record->entry;
	const char *code = kernel->bytes.all.at + record->entry;
	struct unnamed *program;
	uint64_t *slot;

	kernel_put_function(kernel->output, record->name, address, size, code, record->tsc);
	kernel_pages_write(&kernel->pages, record->address, kernel->bytes.all.at, record->length,
			   record->tsc, true);
	slot = strcmp(record->name, "bpf_prog") ? NULL : map_insert(&kernel->unnamed, address, 0);
	if (!slot)
		return;
	free((void *)(uintptr_t)*slot);
	program = malloc(sizeof(*program) + size);
	*slot = (uintptr_t)program;
	if (program) {
		*program = (struct unnamed){ record->tsc, size };
		memcpy(program->code, code, size);
	}
}

static void take_gone(struct kernel_text *kernel, uint64_t address, uint64_t size, uint64_t tsc)
{
	kernel_put_function(kernel->output, "", address, size, NULL, tsc);
	kernel_pages_forget(&kernel->pages, address, size, tsc);
}

static void take_record(struct kernel_text *kernel, const struct ptmod_kcode *record)
{
	struct ptmod_range range = { record->address, record->address + record->length - 1 };

	switch (record->type) {
	case PTMOD_KCODE_THUNKS:
		kernel_put_function(kernel->output, "__x86_indirect_its_thunk", record->address,
				    record->length, kernel->bytes.all.at, record->tsc);
		kernel_pages_announce(&kernel->pages, record->address, record->length, record->tsc);
		break;
	case PTMOD_KCODE_TEXT:
		kernel_pages_announce(&kernel->pages, record->address,
				      (record->length + KERNEL_PAGE - 1) & -KERNEL_PAGE,
				      record->tsc);
		fallthrough;
	case PTMOD_KCODE_CONSTANTS:
	case PTMOD_KCODE_SYMBOLS:
		take_module_part(kernel, record);
		break;
	case PTMOD_KCODE_BPF:
		take_bpf(kernel, record);
		break;
	case PTMOD_KCODE_GONE:
		take_gone(kernel, record->address, record->length, record->tsc);
		break;
	case PTMOD_KCODE_EXECUTABLE:
		kernel->pages.out_of_memory |= !!vec_push(&kernel->pages.executable, range);
		return;
	case PTMOD_KCODE_LOST:
		note_loss(kernel, record->tsc);
		return;
	default:
		return;
	}
	/* The snapshot may show this range as it was only after the change. */
	if (record->length && kernel->snapshot_tsc && record->tsc > kernel->snapshot_tsc &&
	    record->tsc < kernel->snapshot_end_tsc)
		kernel_hide(kernel->output, record->address, record->length, kernel->snapshot_tsc,
			    record->tsc);
}

static void read_driver(struct kernel_text *kernel)
{
	struct bytes *bytes = &kernel->bytes;
	struct ptmod_kcode record;

	while (!kernel->pages.out_of_memory &&
	       read(kernel->driver, &record, sizeof(record)) == sizeof(record)) {
		bytes->all.len = 0;
		if (vec_reserve(&bytes->all, record.nr_bytes + 1) ||
		    (record.nr_bytes && read(kernel->driver, bytes->all.at, record.nr_bytes) !=
						(ssize_t)record.nr_bytes)) {
			kernel->pages.out_of_memory = true;
			return;
		}
		bytes->all.len = record.nr_bytes;
		take_record(kernel, &record);
	}
}

/* By now the address may hold something else, so the bytes must not come from /proc/kcore. */
static void take_symbol(struct kernel_text *kernel, const struct sideband *record)
{
	uint64_t *slot = map_find(&kernel->unnamed, record->map.address, 0);
	struct unnamed *program = slot ? (void *)(uintptr_t)*slot : NULL;
	bool is_bpf = !strncmp(record->name, "bpf_", strlen("bpf_"));

	if (is_bpf && program && program->tsc <= record->tsc) {
		kernel_put_function(kernel->output, record->name, record->map.address,
				    program->size, program->code, program->tsc);
		free(program);
		*slot = 0;
	} else if (!is_bpf) {
		/* Text pokes fill the pages of ftrace and kprobes. */
		kernel_put_function(kernel->output, record->name, record->map.address,
				    record->map.size, NULL, record->tsc);
		kernel_pages_announce(&kernel->pages, record->map.address,
				      (record->map.size + KERNEL_PAGE - 1) & -KERNEL_PAGE,
				      record->tsc);
	}
}

static void take_poke(struct kernel_text *kernel, const struct sideband *record)
{
	uint64_t old_size = min_u64(record->poke.old_size, record->nr_bytes);

	if (old_size == record->nr_bytes)
		take_gone(kernel, record->poke.address, old_size, record->tsc);
	else
		kernel_pages_write(&kernel->pages, record->poke.address,
				   (const uint8_t *)record->bytes + old_size,
				   record->nr_bytes - old_size, record->tsc, false);
}

/* A name is taken in only after the driver's record of its program, which is older. */
static void take_announcements(struct kernel_text *kernel)
{
	__typeof__(kernel->deferred) deferred;

	pthread_mutex_lock(&kernel->lock);
	deferred = kernel->deferred;
	memset(&kernel->deferred, 0, sizeof(kernel->deferred));
	kernel->pages.out_of_memory |= kernel->out_of_memory;
	pthread_mutex_unlock(&kernel->lock);
	read_driver(kernel);
	vec_for_each(each, &deferred) {
		const struct sideband *record = &(*each)->record;

		if (record->type == SIDEBAND_KSYMBOL)
			take_symbol(kernel, record);
		else if (record->type == SIDEBAND_TEXT_POKE)
			take_poke(kernel, record);
		else
			note_loss(kernel, record->lost.since);
		free(*each);
	}
	vec_free(&deferred);
}

void kernel_text_add(struct kernel_text *kernel, const struct sideband *record)
{
	const char *name = record->name ?: "";
	struct deferred *copy = malloc(sizeof(*copy) + record->nr_bytes + strlen(name) + 1);

	if (copy) {
		copy->record = *record;
		copy->record.bytes = copy->data;
		if (record->nr_bytes)
			memcpy(copy->data, record->bytes, record->nr_bytes);
		copy->record.name = memcpy(copy->data + record->nr_bytes, name, strlen(name) + 1);
	}
	pthread_mutex_lock(&kernel->lock);
	if (!copy || vec_push(&kernel->deferred, copy)) {
		kernel->out_of_memory = true;
		free(copy);
	}
	pthread_mutex_unlock(&kernel->lock);
}

static int list_executable(struct kernel_text *kernel)
{
	int ret = ioctl(kernel->driver, PTMOD_IOC_LIST_EXECUTABLE, 0);

	if (ret < 0)
		return -errno;
	kernel->pages.bpf_is_announced = ret;
	kernel->pages.executable.len = 0;
	take_announcements(kernel);
	return 0;
}

static void check_pages(struct kernel_text *kernel)
{
	uint64_t began = monotonic_ns(), listed_tsc = tsc_now(), read_tsc;

	if (list_executable(kernel))
		return;
	kernel_pages_read(&kernel->pages);
	read_tsc = tsc_now();
	take_announcements(kernel);
	kernel_pages_compare(&kernel->pages, listed_tsc, read_tsc);
	kernel->next_check_ns = began + (monotonic_ns() - began) * CHECK_TIME_SHARE;
}

static void hide_all(struct kernel_text *kernel, uint64_t since, uint64_t until)
{
	kernel_hide(kernel->output, KERNEL_CODE_START, KERNEL_CODE_SIZE, since, until);
	/* An earlier record that begins later would end this one. */
	if (kernel->hidden_since > since)
		kernel_hide(kernel->output, KERNEL_CODE_START, KERNEL_CODE_SIZE,
			    kernel->hidden_since, until);
	kernel->hidden_since = max_u64(kernel->hidden_since, since);
}

static void recover(struct kernel_text *kernel)
{
	uint64_t since, tsc = tsc_now();

	if (list_executable(kernel))
		return;
	since = kernel->lost_since;
	hide_all(kernel, since, UINT64_MAX);
	if (kernel_snapshot(&kernel->pages, tsc, NULL))
		return;
	kernel->snapshot_tsc = tsc;
	kernel->snapshot_end_tsc = tsc_now();
	kernel->lost_since = NO_LOSS;
	hide_all(kernel, since, tsc);
}

void kernel_text_poll(struct kernel_text *kernel, bool last)
{
	if (last || monotonic_ns() >= kernel->next_check_ns)
		check_pages(kernel);
	take_announcements(kernel);
	if (kernel->lost_since != NO_LOSS && last)
		hide_all(kernel, kernel->lost_since, UINT64_MAX);
	else if (kernel->lost_since != NO_LOSS)
		recover(kernel);
	if (kernel->pages.out_of_memory)
		queue_push(kernel->output->queue, NULL);
}

static int open_driver(struct kernel_text *kernel, struct ptmod_error *err)
{
	int control = open(PTMOD_CONTROL_PATH, O_RDWR | O_CLOEXEC), ret;

	kernel->driver = control < 0 ? -1 : ioctl(control, PTMOD_IOC_OPEN_KCODE, 0);
	ret = kernel->driver < 0 ? -errno : list_executable(kernel);
	if (control >= 0)
		close(control);
	if (!ret)
		return 0;
	return error_set(err, ret, "the driver does not report the kernel's code: %s; %s",
			 strerror(-ret),
			 ret == -ENOTTY ? "load the ptmod.ko of this version" : "record as root");
}

int kernel_text_open(struct kernel_text **opened, struct output *output, struct ptmod_error *err)
{
	struct kernel_text *kernel = malloc(sizeof(*kernel));
	int ret;

	if (!kernel)
		return error_nomem(err);
	*kernel = (struct kernel_text){ .output = output,
					.pages = { .output = output, .kcore = &kernel->kcore },
					.driver = -1,
					.lost_since = NO_LOSS,
					.lock = PTHREAD_MUTEX_INITIALIZER };
	ret = live_kcore_open(&kernel->kcore);
	if (ret)
		error_set(err, ret,
			  "cannot read the kernel's code from /proc/kcore: %s; record as root, on "
			  "a kernel that is not locked down for confidentiality",
			  strerror(-ret));
	ret = ret ?: open_driver(kernel, err) ?: kernel_snapshot(&kernel->pages, 0, err);
	if (ret)
		kernel_text_close(kernel);
	else
		*opened = kernel;
	return ret;
}

void kernel_text_close(struct kernel_text *kernel)
{
	if (!kernel)
		return;
	if (kernel->driver >= 0)
		close(kernel->driver);
	for (size_t i = 0; i < kernel->unnamed.cap; i++)
		free((void *)(uintptr_t)kernel->unnamed.slots[i].value);
	vec_for_each(each, &kernel->deferred)
		free(*each);
	vec_free(&kernel->deferred);
	map_free(&kernel->unnamed);
	vec_free(&kernel->bytes.all);
	vec_free(&kernel->module.code.all);
	vec_free(&kernel->module.names.all);
	kernel_pages_free(&kernel->pages);
	live_kcore_close(&kernel->kcore);
	free(kernel);
}
