/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* The frames of gdb's remote protocol: checksums, acknowledgements and escapes. */
#ifndef PTMOD_EXPORT_GDB_CONNECTION_H
#define PTMOD_EXPORT_GDB_CONNECTION_H

#include <semaphore.h>

#include "util/bytes.h"
#include "util/outbuf.h"

#define GDB_PACKET_SIZE 0x20000

struct connection {
	int in_fd;
	struct outbuf out;
	bool no_acks;
	uint8_t input[4096];
	size_t input_at, input_end;
	char request[GDB_PACKET_SIZE + 1];
	struct byte_writer reply; /* it is kept until the next request, for a repeat */

	/* While this thread runs, it alone writes. */
	pthread_t keepalive;
	sem_t ready;
	bool keeps_alive;
};

/* Tells gdb that we are busy, until the first connection_receive(). Errors are negative errnos. */
int connection_open(struct connection *link, int in_fd, int out_fd);
void connection_close(struct connection *link);

/* Returns 1 with a string in @link->request and an empty reply, or 0 at the end of the input. */
int connection_receive(struct connection *link);
int connection_send(struct connection *link);

/* These append. The text may have up to 255 bytes. */
__printf(2, 3) void put_text(struct byte_writer *to, const char *format, ...);
void put_hex(struct byte_writer *to, const void *bytes, size_t size);
void put_binary(struct byte_writer *to, const void *bytes, size_t size);

/* These take from the front of *@text, and return whether it fitted. */
bool take_word(const char **text, const char *word);
bool take_hex(const char **text, uint64_t *value);
bool take_hex_string(const char **text, char *string, size_t size);

#endif
