// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Keeps a copy of the vCPUs' trace, and hands it in batches to a thread that finds the pages. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "capture/guest/guest_consumer.h"
#include "capture/guest/pages.h"
#include "packet/packet.h"
#include "util/thread.h"

#define MAX_WAITING (256 << 20)
#define MAX_PIECE (1 << 20)
#define MAX_EXPECTED 16
#define BATCH_PAUSE_US 10000

struct stream {
	int32_t cpu;
	VEC(struct sideband) entries; /* they come ahead of their spans, on the stream's thread */
	size_t nr_passed; /* of those */
	struct guest_piece piece; /* of the open span; a vCPU's if it has an entry */
	size_t nr_new; /* of its bytes */
};

struct timed_slot {
	struct guest_slot slot;
	uint64_t vm, tsc; /* the slots of one memory map come with the same time */
};

struct guest_sink {
	struct writer *writer;
	bool has_kvm;
	VEC(struct stream) streams;

	pthread_mutex_t lock;
	pthread_cond_t has_work;
	pthread_t thread;
	bool active, closing, overran;
	int error;
	struct guest_batch waiting; /* has all the VMs, and owns them */
	size_t waiting_bytes;
	VEC(struct timed_slot) slots;
	struct {
		int32_t pid;
		int fd;
	} expected[MAX_EXPECTED];
	size_t nr_expected;
};

static void warn(struct guest_sink *sink, const char *text)
{
	writer_add(sink->writer, &(struct sideband){ SIDEBAND_WARNING, .name = text }, NULL);
}

/* The VMs' slots belong to this thread; it copies them under the lock. */
static int take_batch(struct guest_sink *sink, struct guest_batch *batch)
{
	__typeof__(batch->pieces) spare = batch->pieces;
	int ret = 0;

	batch->pieces = sink->waiting.pieces;
	sink->waiting.pieces = spare;
	sink->waiting_bytes = 0;
	batch->vms.len = 0;
	vec_for_each(vm, &sink->waiting.vms) {
		ret |= vec_push(&batch->vms, *vm);
		(*vm)->memory.slots.len = 0;
		vec_for_each(slot, &sink->slots) {
			if (slot->vm == (*vm)->id)
				ret |= vec_push(&(*vm)->memory.slots, slot->slot);
		}
	}
	return ret;
}

static void *find_pages(void *arg)
{
	struct guest_sink *sink = arg;
	struct guest_pages pages = { .writer = sink->writer };
	struct guest_batch batch = { 0 };

	pthread_mutex_lock(&sink->lock);
	while (sink->waiting.pieces.len || !sink->closing) {
		int ret;

		if (!sink->waiting.pieces.len) {
			pthread_cond_wait(&sink->has_work, &sink->lock);
			continue;
		}
		ret = take_batch(sink, &batch);
		pthread_mutex_unlock(&sink->lock);
		ret = guest_pages_collect(&pages, &batch) ?: ret;
		usleep(BATCH_PAUSE_US);
		pthread_mutex_lock(&sink->lock);
		sink->error = sink->error ?: ret;
	}
	pthread_mutex_unlock(&sink->lock);
	guest_pages_free(&pages);
	vec_free(&batch.pieces);
	vec_free(&batch.vms);
	return NULL;
}

static int open_memory(int32_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/mem", pid);
	return open(path, O_RDONLY | O_CLOEXEC);
}

void guest_sink_expect(struct guest_sink *sink, int32_t pid)
{
	int fd = open_memory(pid);
	size_t slot;

	if (fd < 0)
		return;
	pthread_mutex_lock(&sink->lock);
	slot = sink->nr_expected % MAX_EXPECTED;
	if (sink->nr_expected++ >= MAX_EXPECTED)
		close(sink->expected[slot].fd);
	sink->expected[slot].pid = pid;
	sink->expected[slot].fd = fd;
	pthread_mutex_unlock(&sink->lock);
}

/* The memory of a process that has exited opens without an error, and is empty. */
static bool is_readable(int fd)
{
	char byte;

	return fd >= 0 && pread(fd, &byte, 1, 0) != 0;
}

static int open_vmm(struct guest_sink *sink, int32_t pid)
{
	int fd = open_memory(pid), error = fd < 0 ? errno : ESRCH;
	char text[256];

	for (size_t i = 0; !is_readable(fd) && i < min_u64(sink->nr_expected, MAX_EXPECTED); i++) {
		if (sink->expected[i].pid != pid)
			continue;
		if (fd >= 0)
			close(fd);
		fd = fcntl(sink->expected[i].fd, F_DUPFD_CLOEXEC, 0);
	}
	if (is_readable(fd))
		return fd;
	snprintf(text, sizeof(text), "the guest of VMM %d has no code in the recording: %s", pid,
		 error == EACCES || error == EPERM ?
			 "its memory may not be read; record as root or with CAP_SYS_PTRACE" :
			 "the VMM exited before its memory could be opened; record it with --vm");
	warn(sink, text);
	return fd;
}

static int add_vm(struct guest_sink *sink, const struct sideband *entry)
{
	struct guest_vm *vm;

	vec_for_each(known, &sink->waiting.vms) {
		if ((*known)->id == entry->vcpu.vm)
			return 0;
	}
	vm = calloc(1, sizeof(*vm));
	if (!vm || vec_push(&sink->waiting.vms, vm)) {
		free(vm);
		return -ENOMEM;
	}
	vm->id = entry->vcpu.vm;
	vm->pid = entry->pid;
	vm->memory.fd = open_vmm(sink, entry->pid);
	if (!sink->active && thread_start(&sink->thread, find_pages, sink))
		return -ENOMEM;
	__atomic_store_n(&sink->active, true, __ATOMIC_RELAXED);
	return 0;
}

/* The entry that brought a memory map comes right after it, and retires the map before. */
static void retire_slots(struct guest_sink *sink, const struct sideband *entry)
{
	bool has_new_map = false;
	size_t kept = 0;

	vec_for_each(slot, &sink->slots)
		has_new_map |= slot->vm == entry->vcpu.vm && slot->tsc == entry->tsc;
	vec_for_each(slot, &sink->slots) {
		if (!has_new_map || slot->vm != entry->vcpu.vm || slot->tsc == entry->tsc)
			sink->slots.at[kept++] = *slot;
	}
	sink->slots.len = kept;
}

static int add_entry(struct guest_sink *sink, const struct sideband *entry)
{
	vec_for_each(stream, &sink->streams) {
		if (stream->cpu == entry->cpu && vec_push(&stream->entries, *entry))
			return -ENOMEM;
	}
	retire_slots(sink, entry);
	return add_vm(sink, entry);
}

static int add_sideband(void *state, const struct sideband *record, struct ptmod_error *err)
{
	struct guest_sink *sink = state;
	struct timed_slot slot = {
		{ record->slot.guest_address, record->slot.size, record->slot.host_address },
		record->slot.vm,
		record->tsc,
	};
	int ret;

	if (record->type == SIDEBAND_EXEC && sink->has_kvm)
		guest_sink_expect(sink, record->pid);
	if (record->type != SIDEBAND_VM_ENTRY && record->type != SIDEBAND_VM_SLOT)
		return 0;
	pthread_mutex_lock(&sink->lock);
	ret = record->type == SIDEBAND_VM_ENTRY ? add_entry(sink, record) :
						  vec_push(&sink->slots, slot);
	pthread_mutex_unlock(&sink->lock);
	return ret ? error_nomem(err) : 0;
}

static int append(struct trace_buffer *buffer, const uint8_t *bytes, size_t size)
{
	if (!size)
		return 0;
	if (vec_reserve(&buffer->bytes, size))
		return -ENOMEM;
	memcpy(buffer->bytes.at + buffer->bytes.len, bytes, size);
	buffer->bytes.len += size;
	return 0;
}

/* The recording must never wait for this sink, so what is too much is dropped. */
static int queue_piece(struct guest_sink *sink, struct guest_piece *piece)
{
	bool has_room, first_overrun;
	int ret = 0;

	pthread_mutex_lock(&sink->lock);
	has_room = sink->waiting_bytes < MAX_WAITING;
	first_overrun = !has_room && !sink->overran;
	sink->overran |= !has_room;
	if (has_room) {
		ret = vec_push(&sink->waiting.pieces, *piece);
		sink->waiting_bytes += piece->trace.bytes.cap + sizeof(*piece);
		pthread_cond_signal(&sink->has_work);
	}
	pthread_mutex_unlock(&sink->lock);
	if (!has_room || ret)
		trace_buffer_free(&piece->trace);
	if (first_overrun)
		warn(sink,
		     "the guests ran faster than their code could be looked up, so some of it "
		     "may be missing; trace fewer vCPUs at once");
	return ret;
}

/* If the span goes on, its next piece starts again at the last PSB. */
static int hand_over(struct guest_sink *sink, struct stream *stream, bool goes_on,
		     struct ptmod_error *err)
{
	struct guest_piece piece = stream->piece;
	const uint8_t *start = piece.trace.bytes.at, *end, *psb;
	int ret = 0;

	if (!goes_on)
		stream->piece.entry.type = 0;
	if (!stream->nr_new)
		return 0;
	end = start + piece.trace.bytes.len;
	psb = goes_on ? psb_find_last(start, end, end) : NULL;
	stream->piece.trace = (struct trace_buffer){ 0 };
	stream->piece.span.offset++; /* only to keep the pieces of a span in order */
	stream->nr_new = 0;
	if (psb && end - psb < MAX_WAITING)
		ret = append(&stream->piece.trace, psb, end - psb);
	return queue_piece(sink, &piece) || ret ? error_nomem(err) : 0;
}

static int add_stream(void *state, int32_t cpu, struct ptmod_error *err)
{
	struct guest_sink *sink = state;

	return vec_push(&sink->streams, (struct stream){ .cpu = cpu }) ? error_nomem(err) : 0;
}

/* The entry that opens @span, or one of type 0. */
static struct sideband take_entry(struct stream *stream, const struct trace_span *span)
{
	struct sideband found = { 0 };

	while (stream->nr_passed < stream->entries.len &&
	       stream->entries.at[stream->nr_passed].tsc <= span->tsc)
		found = stream->entries.at[stream->nr_passed++];
	if (stream->nr_passed == stream->entries.len)
		stream->nr_passed = stream->entries.len = 0;
	return found.tsc == span->tsc ? found : (struct sideband){ 0 };
}

static int begin_span(void *state, uint32_t index, const struct trace_span *span,
		      const struct ptmod_cpu *setup, struct ptmod_error *err)
{
	struct guest_sink *sink = state;
	struct stream *stream = &sink->streams.at[index];
	int ret = hand_over(sink, stream, false, err);

	stream->piece.entry = take_entry(stream, span);
	stream->piece.span = *span;
	stream->piece.setup = *setup;
	stream->piece.trace.bytes.len = 0;
	return ret;
}

static int add_bytes(void *state, uint32_t index, const uint8_t *bytes, size_t size,
		     struct ptmod_error *err)
{
	struct guest_sink *sink = state;
	struct stream *stream = &sink->streams.at[index];

	if (!stream->piece.entry.type)
		return 0;
	if (append(&stream->piece.trace, bytes, size))
		return error_nomem(err);
	stream->nr_new += size;
	return stream->nr_new >= MAX_PIECE ? hand_over(sink, stream, true, err) : 0;
}

static int end_span(void *state, uint32_t index, uint64_t tsc, struct ptmod_error *err)
{
	struct guest_sink *sink = state;

	sink->streams.at[index].piece.span.end_tsc = tsc;
	return hand_over(sink, &sink->streams.at[index], false, err);
}

static int note_idle(void *state, uint32_t index, struct ptmod_error *err)
{
	struct guest_sink *sink = state;

	return hand_over(sink, &sink->streams.at[index], true, err);
}

const struct sink_ops guest_sink_ops = {
	.add_stream = add_stream,
	.begin = begin_span,
	.bytes = add_bytes,
	.end = end_span,
	.idle = note_idle,
	.sideband = add_sideband,
};

int guest_sink_open(struct guest_sink **opened, struct writer *writer, struct ptmod_error *err)
{
	struct guest_sink *sink = calloc(1, sizeof(*sink));

	if (!sink)
		return error_nomem(err);
	sink->writer = writer;
	sink->has_kvm = !access("/dev/kvm", F_OK);
	pthread_mutex_init(&sink->lock, NULL);
	pthread_cond_init(&sink->has_work, NULL);
	*opened = sink;
	return 0;
}

bool guest_sink_is_active(const struct guest_sink *sink)
{
	return sink && __atomic_load_n(&sink->active, __ATOMIC_RELAXED);
}

static void free_sink(struct guest_sink *sink)
{
	vec_for_each(stream, &sink->streams) {
		trace_buffer_free(&stream->piece.trace);
		vec_free(&stream->entries);
	}
	vec_for_each(piece, &sink->waiting.pieces)
		trace_buffer_free(&piece->trace);
	vec_for_each(vm, &sink->waiting.vms) {
		if ((*vm)->memory.fd >= 0)
			close((*vm)->memory.fd);
		vec_free(&(*vm)->memory.slots);
		free(*vm);
	}
	for (size_t i = 0; i < min_u64(sink->nr_expected, MAX_EXPECTED); i++)
		close(sink->expected[i].fd);
	vec_free(&sink->streams);
	vec_free(&sink->waiting.pieces);
	vec_free(&sink->waiting.vms);
	vec_free(&sink->slots);
	free(sink);
}

int guest_sink_close(struct guest_sink *sink, struct ptmod_error *err)
{
	int ret = 0;

	if (!sink)
		return 0;
	vec_for_each(stream, &sink->streams)
		ret = hand_over(sink, stream, false, err) ?: ret;
	pthread_mutex_lock(&sink->lock);
	sink->closing = true;
	pthread_cond_signal(&sink->has_work);
	pthread_mutex_unlock(&sink->lock);
	if (sink->active)
		pthread_join(sink->thread, NULL);
	/* The writer tells of its own errors. */
	if (sink->error == -ENOMEM)
		ret = error_nomem(err);
	free_sink(sink);
	return ret;
}
