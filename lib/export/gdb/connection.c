// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A frame is "$data#checksum". Whatever lies between frames is skipped, and a frame that is damaged
 * or too long is refused, so no input makes this hold more than one packet.
 */
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "export/gdb/connection.h"
#include "util/thread.h"

#define END_OF_INPUT 256
#define ESCAPE '}'
#define ESCAPE_BIT 0x20

static int send_frame(struct connection *link, const char *start, const uint8_t *bytes, size_t size)
{
	uint8_t sum = 0;

	for (size_t i = 0; i < size; i++)
		sum += bytes[i];
	outbuf_string(&link->out, start);
	if (size)
		outbuf_write(&link->out, bytes, size);
	outbuf_printf(&link->out, "#%02x", sum);
	return outbuf_flush(&link->out);
}

/* gdb waits two seconds for an answer. It ignores a notification that it does not know. */
static void *keep_alive(void *arg)
{
	static const uint8_t busy[] = "ptmod:busy";
	struct connection *link = arg;
	struct timespec until;

	for (;;) {
		clock_gettime(CLOCK_MONOTONIC, &until);
		until.tv_sec++;
		if (!sem_clockwait(&link->ready, CLOCK_MONOTONIC, &until) ||
		    send_frame(link, "%", busy, sizeof(busy) - 1))
			return NULL;
	}
}

static void end_keepalive(struct connection *link)
{
	if (!link->keeps_alive)
		return;
	sem_post(&link->ready);
	pthread_join(link->keepalive, NULL);
	link->keeps_alive = false;
}

int connection_open(struct connection *link, int in_fd, int out_fd)
{
	int status;

	link->in_fd = in_fd;
	link->out.fd = out_fd;
	sem_init(&link->ready, 0, 0);
	status = thread_start(&link->keepalive, keep_alive, link);
	link->keeps_alive = !status;
	return status;
}

void connection_close(struct connection *link)
{
	end_keepalive(link);
	outbuf_finish(&link->out, 0, NULL);
	vec_free(&link->reply.bytes);
}

/* A byte, END_OF_INPUT or a negative errno. */
static int next_byte(struct connection *link)
{
	while (link->input_at == link->input_end) {
		ssize_t got = read(link->in_fd, link->input, sizeof(link->input));

		if (!got || (got < 0 && errno == ECONNRESET))
			return END_OF_INPUT;
		if (got < 0 && errno != EINTR)
			return -errno;
		link->input_at = 0;
		link->input_end = got < 0 ? 0 : got;
	}
	return link->input[link->input_at++];
}

static int hex_digit(int c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	c |= 0x20;
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

/* Reads what follows a '$'. Returns its last byte as next_byte() does. */
static int read_frame(struct connection *link, bool *sound)
{
	size_t size = 0;
	uint8_t sum = 0;
	int c, high;

	*sound = false;
	while ((c = next_byte(link)) != '#') {
		if (c < 0 || c == END_OF_INPUT)
			return c;
		if (size < GDB_PACKET_SIZE)
			link->request[size] = (char)c;
		size = c == '$' ? 0 : size + 1;
		sum = c == '$' ? 0 : sum + c;
	}
	link->request[min_u64(size, GDB_PACKET_SIZE)] = '\0';
	high = next_byte(link);
	if (high < 0 || high == END_OF_INPUT)
		return high;
	c = next_byte(link);
	*sound = size <= GDB_PACKET_SIZE && hex_digit(high) == sum >> 4 &&
		 hex_digit(c) == (sum & 0xf);
	return c;
}

int connection_receive(struct connection *link)
{
	end_keepalive(link);
	while (!link->out.error) {
		int c = next_byte(link);
		bool framed = c == '$', sound = false;

		if (c == '-' && !link->no_acks)
			connection_send(link);
		if (framed)
			c = read_frame(link, &sound);
		if (c < 0 || c == END_OF_INPUT)
			return c < 0 ? c : 0;
		if (framed && !link->no_acks) {
			outbuf_string(&link->out, sound ? "+" : "-");
			outbuf_flush(&link->out);
		} else if (framed && !sound) {
			send_frame(link, "$", (const uint8_t *)"E01", 3);
		}
		if (sound) {
			link->reply.bytes.len = 0;
			return 1;
		}
	}
	return link->out.error;
}

int connection_send(struct connection *link)
{
	if (link->reply.failed)
		return -ENOMEM;
	return send_frame(link, "$", link->reply.bytes.at, link->reply.bytes.len);
}

void put_text(struct byte_writer *to, const char *format, ...)
{
	char text[256];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	bytes_put(to, text, strlen(text));
}

void put_hex(struct byte_writer *to, const void *bytes, size_t size)
{
	static const char digits[] = "0123456789abcdef";
	const uint8_t *from = bytes;

	for (size_t i = 0; i < size; i++)
		bytes_put(to, (char[]){ digits[from[i] >> 4], digits[from[i] & 0xf] }, 2);
}

void put_binary(struct byte_writer *to, const void *bytes, size_t size)
{
	const uint8_t *from = bytes;

	to->failed |= vec_reserve(&to->bytes, 2 * size) != 0;
	for (size_t i = 0; i < size && !to->failed; i++) {
		uint8_t c = from[i];
		bool special = c == '#' || c == '$' || c == '*' || c == ESCAPE;

		if (special)
			to->bytes.at[to->bytes.len++] = ESCAPE;
		to->bytes.at[to->bytes.len++] = special ? c ^ ESCAPE_BIT : c;
	}
}

bool take_word(const char **text, const char *word)
{
	size_t length = strlen(word);

	if (strncmp(*text, word, length))
		return false;
	*text += length;
	return true;
}

bool take_hex(const char **text, uint64_t *value)
{
	const char *start = *text;

	for (*value = 0; hex_digit(**text) >= 0; ++*text) {
		if (*value >> 60)
			return false;
		*value = *value << 4 | hex_digit(**text);
	}
	return *text != start;
}

bool take_hex_string(const char **text, char *string, size_t size)
{
	size_t length = 0;

	for (; hex_digit(**text) >= 0; *text += 2) {
		int low = hex_digit((*text)[1]);

		if (low < 0 || length + 1 == size)
			return false;
		string[length++] = (char)(hex_digit(**text) << 4 | low);
	}
	string[length] = '\0';
	return true;
}
