// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Unpacks MiniDebugInfo. The xz stream is untrusted, so its size and its dictionary are bounded. */
#include <lzma.h>
#include <stdlib.h>

#include "image/mini_debug.h"

#define MAX_UNPACKED (256 << 20)

bool mini_debug_open(struct elf_file *mini, struct elf_file *file)
{
	GElf_Shdr header;
	Elf_Data *data = elf_file_data(file, elf_file_section(file, ".gnu_debugdata", &header));
	lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret ret = LZMA_OK;
	uint8_t *bytes = NULL;
	bool good;

	if (!data || lzma_stream_decoder(&stream, MAX_UNPACKED, 0) != LZMA_OK)
		return false;
	stream.next_in = data->d_buf;
	stream.avail_in = data->d_size;
	for (size_t size = 4096; ret == LZMA_OK && size <= MAX_UNPACKED; size *= 2) {
		uint8_t *larger = realloc(bytes, size);

		if (!larger)
			break;
		bytes = larger;
		stream.next_out = bytes + stream.total_out;
		stream.avail_out = size - stream.total_out;
		ret = lzma_code(&stream, LZMA_FINISH);
	}
	good = ret == LZMA_STREAM_END && !blob_copy(&mini->blob, bytes, stream.total_out) &&
	       elf_file_parse(mini);
	lzma_end(&stream);
	free(bytes);
	if (!good)
		elf_file_close(mini);
	return good;
}
