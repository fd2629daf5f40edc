// SPDX-License-Identifier: GPL-2.0
/*
 * A kernel's dump, in any of its formats. A dump is mostly zeros, which mutations are wasted on, so
 * any other input is a list of the words of its memory that are not.
 */
#include <fcntl.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "vmcore/blackbox.h"

static uint8_t stored[VMCORE_MEMORY_SIZE + sizeof(uint64_t)];

static bool read_stored(void *arg, uint64_t address, void *to, size_t size)
{
	(void)arg;
	return address < VMCORE_MEMORY_SIZE && size <= VMCORE_MEMORY_SIZE - address &&
	       memcpy(to, stored + address, size);
}

static void convert_words(const uint8_t *data, size_t size)
{
	struct guest_memory memory = { .fd = -1, .read = read_stored };
	struct guest_root root = { .paging = SIDEBAND_PAGING_4_LEVEL };
	const char *path = fuzz_file("blackbox.ptm", "", 0);
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	size_t choice = size;
	struct ptmod_error err;

	memset(stored, 0, sizeof(stored));
	while (size) {
		struct guest_word word;

		fuzz_take(&data, &size, &word, sizeof(word));
		memcpy(stored + word.host_address % VMCORE_MEMORY_SIZE, &word.value,
		       sizeof(word.value));
	}
	if (blackbox_convert(&memory, &root, "vmcore", "6.1", fd, &err))
		REQUIRE(strstr(err.message, "vmcore"));
	else
		fuzz_trace_file(path, choice);
	close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (ptmod_trace_kind_of(data, size) == PTMOD_TRACE_VMCORE)
		fuzz_trace_file(fuzz_file("vmcore", data, size), size);
	else
		convert_words(data, size);
	return 0;
}
