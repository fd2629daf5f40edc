// SPDX-License-Identifier: GPL-2.0
/* A guest's page tables and code, and its trace: recorded as the recorder does, then decoded. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "capture/guest/round.h"
#include "fuzz/fuzz.h"

#define VMM_PID 9
#define VM_ID 1

/* The slots reach twice as far as an input can store. */
#define HOST_SIZE (2 * GUEST_MEMORY_SIZE)

/* The VMM's memory, with @outside in every byte that is not the guest's. */
static int make_host(const struct guest_memory *memory, const uint8_t *stored, uint8_t outside)
{
	static uint8_t host[HOST_SIZE];
	int fd = memfd_create("vmm", MFD_CLOEXEC);

	memset(host, outside, sizeof(host));
	vec_for_each(slot, &memory->slots)
		memcpy(host + slot->host_address, stored + slot->host_address, slot->size);
	REQUIRE(write(fd, host, sizeof(host)) == sizeof(host));
	return fd;
}

static bool read_guest(const struct guest_memory *memory, const struct guest_input *input,
		       uint64_t *physical, uint64_t *word)
{
	struct guest_root root = { VM_ID, input->cr3, input->paging };
	struct guest_place place;

	if (!guest_translate(memory, &root, input->address, &place))
		return false;
	*physical = place.physical;
	return guest_read(memory, *physical, word, sizeof(*word));
}

/* If anything outside the slots were read, what lies there would change the answer. */
static void check_confined(const struct guest_memory *memory, const struct guest_input *input,
			   const uint8_t *stored)
{
	uint64_t physical[2] = { 0 }, word[2] = { 0 };
	struct guest_memory other = *memory;

	other.fd = make_host(memory, stored, 0x01);
	REQUIRE(read_guest(memory, input, &physical[0], &word[0]) ==
		read_guest(&other, input, &physical[1], &word[1]));
	REQUIRE(physical[0] == physical[1] && word[0] == word[1]);
	close(other.fd);
}

static uint64_t no_time(void)
{
	return 0;
}

static void record(struct guest_vm *vm, uint8_t paging, const uint8_t *packets, size_t size, int fd)
{
	struct guest_piece piece = {
		.entry = { .type = SIDEBAND_VM_ENTRY,
			   .pid = VMM_PID,
			   .tid = VMM_PID,
			   .tsc = 1,
			   .vcpu = { .vm = VM_ID, .paging = paging } },
		.span = { .tsc = 1, .pid = VMM_PID, .tid = VMM_PID },
	};
	struct writer_opts opts = { .fd = fd, .name = "guest.ptm", .no_compression = true };
	struct guest_round round = { &piece, 1, UINT32_MAX, true };
	struct guest_store store = { 0 };

	piece.trace.bytes.at = fuzz_copy(packets, size);
	piece.trace.bytes.len = piece.trace.bytes.cap = size;
	vm->store = &store;
	REQUIRE(!writer_open(&store.writer, &opts, NULL));
	REQUIRE(!writer_add_setup(store.writer, &piece.setup, NULL));
	REQUIRE(!writer_add_stream(store.writer, 0, NULL));
	REQUIRE(!writer_add(store.writer, &piece.entry, NULL));
	REQUIRE(!writer_begin_span(store.writer, 0, &piece.span, NULL));
	REQUIRE(!writer_trace(store.writer, 0, packets, size, NULL));
	guest_take_baseline(vm, &(struct guest_root){ VM_ID, 0, paging }, 0);
	guest_run_round(vm, &round);
	guest_vm_flush(vm);
	REQUIRE(!store.error || store.error == -E2BIG);
	REQUIRE(!writer_close(store.writer, NULL, NULL));
	guest_store_free(&store);
	trace_buffer_free(&piece.trace);
	vm->store = NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static uint8_t stored[HOST_SIZE];
	struct guest_vm vm = {
		.id = VM_ID, .pid = VMM_PID, .clock = no_time, .upper.root.vm = VM_ID
	};
	struct guest_input input;

	memset(stored, 0, sizeof(stored));
	fuzz_take(&data, &size, &input, sizeof(input));
	for (size_t i = 0; i < input.nr_stores; i++) {
		struct guest_word store;

		fuzz_take(&data, &size, &store, sizeof(store));
		memcpy(stored + store.host_address, &store.value, sizeof(store.value));
	}
	for (size_t i = 0; i < GUEST_SLOTS; i++) {
		struct guest_slot slot = { input.slots[i].guest_address, input.slots[i].size,
					   input.slots[i].host_address };

		REQUIRE(!vec_push(&vm.memory.slots, slot));
	}
	vm.memory.fd = make_host(&vm.memory, stored, 0);
	check_confined(&vm.memory, &input, stored);
	if (size) {
		const char *path = fuzz_file("guest.ptm", "", 0);
		int fd = open(path, O_WRONLY | O_CLOEXEC);

		record(&vm, input.paging, data, size, fd);
		close(fd);
		fuzz_trace_file(path, size);
	}
	guest_vm_free(&vm);
	return 0;
}
