// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The readers copy the vCPUs' trace, and hand it in batches to one thread that finds the pages.
 * They never wait for that thread: what it cannot keep up with is dropped, with a warning.
 */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "capture/guest/pages.h"
#include "capture/guest_consumer.h"
#include "capture/host.h"
#include "packet/packet.h"
#include "util/thread_pool.h"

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

struct guest_consumer {
	struct writer *writer;
	bool has_kvm;
	VEC(struct stream) streams;

	/* Only the pool's one thread uses these. */
	struct guest_pages pages;
	struct guest_batch batch;

	struct thread_pool pool; /* its lock guards what follows */
	bool active; /* also read without the lock, as a hint of how often to poll */
	bool overran;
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

static void warn(struct guest_consumer *consumer, const char *text)
{
	writer_add(consumer->writer, &(struct sideband){ SIDEBAND_WARNING, .name = text }, NULL);
}

/* The VMs' slots belong to this thread; it copies them under the lock. */
static int take_batch(struct guest_consumer *consumer, struct guest_batch *batch)
{
	__typeof__(batch->pieces) spare = batch->pieces;
	int ret = 0;

	batch->pieces = consumer->waiting.pieces;
	consumer->waiting.pieces = spare;
	consumer->waiting_bytes = 0;
	batch->vms.len = 0;
	vec_for_each(vm, &consumer->waiting.vms) {
		ret |= vec_push(&batch->vms, *vm);
		(*vm)->memory.slots.len = 0;
		vec_for_each(slot, &consumer->slots) {
			if (slot->vm == (*vm)->id)
				ret |= vec_push(&(*vm)->memory.slots, slot->slot);
		}
	}
	return ret;
}

static bool find_pages(void *arg, unsigned int worker)
{
	struct guest_consumer *consumer = arg;
	int ret;

	(void)worker;
	if (!consumer->waiting.pieces.len)
		return false;
	ret = take_batch(consumer, &consumer->batch);
	thread_pool_unlock(&consumer->pool);
	ret = guest_pages_collect(&consumer->pages, &consumer->batch) ?: ret;
	/* Each batch starts with a cold cache, so let the next one grow. */
	usleep(BATCH_PAUSE_US);
	thread_pool_lock(&consumer->pool);
	consumer->error = consumer->error ?: ret;
	return true;
}

static int open_memory(int32_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/mem", pid);
	return open(path, O_RDONLY | O_CLOEXEC);
}

void guest_consumer_expect(struct guest_consumer *consumer, int32_t pid)
{
	int fd = open_memory(pid);
	size_t slot;

	if (fd < 0)
		return;
	thread_pool_lock(&consumer->pool);
	slot = consumer->nr_expected % MAX_EXPECTED;
	if (consumer->nr_expected++ >= MAX_EXPECTED)
		close(consumer->expected[slot].fd);
	consumer->expected[slot].pid = pid;
	consumer->expected[slot].fd = fd;
	thread_pool_unlock(&consumer->pool);
}

/* The memory of a process that has exited opens without an error, and is empty. */
static bool is_readable(int fd)
{
	char byte;

	return fd >= 0 && pread(fd, &byte, 1, 0) != 0;
}

static int open_vmm(struct guest_consumer *consumer, int32_t pid)
{
	int fd = open_memory(pid), error = fd < 0 ? errno : ESRCH;
	char text[256];

	for (size_t i = 0; !is_readable(fd) && i < min_u64(consumer->nr_expected, MAX_EXPECTED);
	     i++) {
		if (consumer->expected[i].pid != pid)
			continue;
		close_fd(&fd);
		fd = fcntl(consumer->expected[i].fd, F_DUPFD_CLOEXEC, 0);
	}
	if (is_readable(fd))
		return fd;
	snprintf(text, sizeof(text), "the guest of VMM %d has no code in the recording: %s", pid,
		 error == EACCES || error == EPERM ?
			 "its memory may not be read; record as root or with CAP_SYS_PTRACE" :
			 "the VMM exited before its memory could be opened; record it with --vm");
	warn(consumer, text);
	return fd;
}

static int add_vm(struct guest_consumer *consumer, const struct sideband *entry)
{
	struct guest_vm *vm;

	vec_for_each(known, &consumer->waiting.vms) {
		if ((*known)->id == entry->vcpu.vm)
			return 0;
	}
	vm = calloc(1, sizeof(*vm));
	if (!vm || vec_push(&consumer->waiting.vms, vm)) {
		free(vm);
		return -ENOMEM;
	}
	vm->id = entry->vcpu.vm;
	vm->pid = entry->pid;
	vm->memory.fd = open_vmm(consumer, entry->pid);
	if (!consumer->pool.threads && thread_pool_start(&consumer->pool, 1))
		return -ENOMEM;
	__atomic_store_n(&consumer->active, true, __ATOMIC_RELAXED);
	return 0;
}

/* The entry that brought a memory map comes right after it, and retires the map before. */
static void retire_slots(struct guest_consumer *consumer, const struct sideband *entry)
{
	bool has_new_map = false;
	size_t kept = 0;

	vec_for_each(slot, &consumer->slots)
		has_new_map |= slot->vm == entry->vcpu.vm && slot->tsc == entry->tsc;
	vec_for_each(slot, &consumer->slots) {
		if (!has_new_map || slot->vm != entry->vcpu.vm || slot->tsc == entry->tsc)
			consumer->slots.at[kept++] = *slot;
	}
	consumer->slots.len = kept;
}

static int add_entry(struct guest_consumer *consumer, const struct sideband *entry)
{
	vec_for_each(stream, &consumer->streams) {
		if (stream->cpu == entry->cpu && vec_push(&stream->entries, *entry))
			return -ENOMEM;
	}
	retire_slots(consumer, entry);
	return add_vm(consumer, entry);
}

static int add_sideband(void *state, const struct sideband *record, struct ptmod_error *err)
{
	struct guest_consumer *consumer = state;
	struct timed_slot slot = {
		{ record->slot.guest_address, record->slot.size, record->slot.host_address },
		record->slot.vm,
		record->tsc,
	};
	int ret;

	if (record->type == SIDEBAND_EXEC && consumer->has_kvm)
		guest_consumer_expect(consumer, record->pid);
	if (record->type != SIDEBAND_VM_ENTRY && record->type != SIDEBAND_VM_SLOT)
		return 0;
	thread_pool_lock(&consumer->pool);
	ret = record->type == SIDEBAND_VM_ENTRY ? add_entry(consumer, record) :
						  vec_push(&consumer->slots, slot);
	thread_pool_unlock(&consumer->pool);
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

/* The recording must never wait for this consumer, so what is too much is dropped. */
static int queue_piece(struct guest_consumer *consumer, struct guest_piece *piece)
{
	bool has_room, first_overrun;
	int ret = 0;

	thread_pool_lock(&consumer->pool);
	has_room = consumer->waiting_bytes < MAX_WAITING;
	first_overrun = !has_room && !consumer->overran;
	consumer->overran |= !has_room;
	if (has_room) {
		ret = vec_push(&consumer->waiting.pieces, *piece);
		consumer->waiting_bytes += piece->trace.bytes.cap + sizeof(*piece);
		thread_pool_wake(&consumer->pool);
	}
	thread_pool_unlock(&consumer->pool);
	if (!has_room || ret)
		trace_buffer_free(&piece->trace);
	if (first_overrun)
		warn(consumer,
		     "the guests ran faster than their code could be looked up, so some of it "
		     "may be missing; trace fewer vCPUs at once");
	return ret;
}

/* If the span goes on, its next piece starts again at the last PSB. */
static int hand_over(struct guest_consumer *consumer, struct stream *stream, bool goes_on,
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
	return queue_piece(consumer, &piece) || ret ? error_nomem(err) : 0;
}

static int add_stream(void *state, int32_t cpu, struct ptmod_error *err)
{
	struct guest_consumer *consumer = state;

	return vec_push(&consumer->streams, (struct stream){ .cpu = cpu }) ? error_nomem(err) : 0;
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
	struct guest_consumer *consumer = state;
	struct stream *stream = &consumer->streams.at[index];
	int ret = hand_over(consumer, stream, false, err);

	stream->piece.entry = take_entry(stream, span);
	stream->piece.span = *span;
	stream->piece.setup = *setup;
	stream->piece.trace.bytes.len = 0;
	return ret;
}

static int add_bytes(void *state, uint32_t index, const uint8_t *bytes, size_t size,
		     struct ptmod_error *err)
{
	struct guest_consumer *consumer = state;
	struct stream *stream = &consumer->streams.at[index];

	if (!stream->piece.entry.type)
		return 0;
	if (append(&stream->piece.trace, bytes, size))
		return error_nomem(err);
	stream->nr_new += size;
	return stream->nr_new >= MAX_PIECE ? hand_over(consumer, stream, true, err) : 0;
}

static int end_span(void *state, uint32_t index, uint64_t tsc, struct ptmod_error *err)
{
	struct guest_consumer *consumer = state;

	consumer->streams.at[index].piece.span.end_tsc = tsc;
	return hand_over(consumer, &consumer->streams.at[index], false, err);
}

static int note_idle(void *state, uint32_t index, struct ptmod_error *err)
{
	struct guest_consumer *consumer = state;

	return hand_over(consumer, &consumer->streams.at[index], true, err);
}

const struct consumer_ops guest_consumer_ops = {
	.add_stream = add_stream,
	.begin = begin_span,
	.bytes = add_bytes,
	.end = end_span,
	.idle = note_idle,
	.sideband = add_sideband,
};

int guest_consumer_open(struct guest_consumer **opened, struct writer *writer,
			struct ptmod_error *err)
{
	struct guest_consumer *consumer = calloc(1, sizeof(*consumer));

	if (!consumer)
		return error_nomem(err);
	consumer->writer = writer;
	consumer->has_kvm = !access("/dev/kvm", F_OK);
	consumer->pages.writer = writer;
	thread_pool_init(&consumer->pool, find_pages, consumer);
	*opened = consumer;
	return 0;
}

bool guest_consumer_is_active(const struct guest_consumer *consumer)
{
	return consumer && __atomic_load_n(&consumer->active, __ATOMIC_RELAXED);
}

static void free_consumer(struct guest_consumer *consumer)
{
	vec_for_each(stream, &consumer->streams) {
		trace_buffer_free(&stream->piece.trace);
		vec_free(&stream->entries);
	}
	vec_for_each(piece, &consumer->waiting.pieces)
		trace_buffer_free(&piece->trace);
	vec_for_each(vm, &consumer->waiting.vms) {
		close_fd(&(*vm)->memory.fd);
		vec_free(&(*vm)->memory.slots);
		free(*vm);
	}
	for (size_t i = 0; i < min_u64(consumer->nr_expected, MAX_EXPECTED); i++)
		close(consumer->expected[i].fd);
	guest_pages_free(&consumer->pages);
	vec_free(&consumer->batch.pieces);
	vec_free(&consumer->batch.vms);
	vec_free(&consumer->streams);
	vec_free(&consumer->waiting.pieces);
	vec_free(&consumer->waiting.vms);
	vec_free(&consumer->slots);
	free(consumer);
}

int guest_consumer_close(struct guest_consumer *consumer, struct ptmod_error *err)
{
	int ret = 0;

	if (!consumer)
		return 0;
	vec_for_each(stream, &consumer->streams)
		ret = hand_over(consumer, stream, false, err) ?: ret;
	thread_pool_stop(&consumer->pool);
	/* The writer tells of its own errors. */
	if (consumer->error == -ENOMEM)
		ret = error_nomem(err);
	free_consumer(consumer);
	return ret;
}
