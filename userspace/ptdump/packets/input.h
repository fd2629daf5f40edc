/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The operand FILE[:FROM[-TO]]. Raw bytes are read as they come, so that a live ring can be. */
#ifndef PTDUMP_PACKETS_INPUT_H
#define PTDUMP_PACKETS_INPUT_H

#include <ptmod/trace.h>

#define PACKET_INPUT_HEAD 8

struct file_range {
	char *path; /* the caller frees it */
	uint64_t from, to; /* to == 0 is the end */
};

/* Takes FILE[:FROM[-TO]] apart. A file whose own name looks like a range is taken whole. */
struct file_range file_range(const char *operand);

struct packet_input {
	char *path;
	const char *name; /* for messages */
	uint64_t from, to; /* to == 0 is the end */
	struct ptmod_trace *trace; /* NULL for raw bytes */

	int fd;
	bool seekable;
	uint64_t file_size; /* when it was opened, if it is seekable */
	uint64_t position;
	/* What had to be taken from a pipe to tell the kind of file. */
	uint8_t head[PACKET_INPUT_HEAD];
	size_t head_size;
};

void packet_input_open(struct packet_input *source, const char *operand, bool needs_psb);

/* For ptmod_packet_opts.read; @arg is the source. */
int64_t packet_input_read(void *arg, void *to, size_t size, struct ptmod_error *err);
void packet_input_close(struct packet_input *source);

#endif
