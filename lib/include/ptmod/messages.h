/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Reading what <ptmod/log.h> wrote, and other PTWRITEs, real or emulated, out of the flow. */
#ifndef PTMOD_MESSAGES_H
#define PTMOD_MESSAGES_H

#include <ptmod/decode.h>

/* A longer text is cut off. */
#define PTMOD_MESSAGE_MAX 65535

/* Skip those of a kind that you do not know. */
enum ptmod_message_kind {
	PTMOD_MESSAGE_TEXT,
	PTMOD_MESSAGE_BEGIN,
	PTMOD_MESSAGE_END, /* of the thread's innermost span */
	PTMOD_MESSAGE_COUNTER, /* @text is its name, and its value is (int64_t)values[0] */
	PTMOD_MESSAGE_VALUE, /* a PTWRITE of someone else's */
};

#define PTMOD_MESSAGE_CUT 0x1 /* some of its words are missing; they show as <?> */
#define PTMOD_MESSAGE_NO_FORMAT 0x2 /* its header or strings are missing; values show */
#define PTMOD_MESSAGE_EMULATED 0x4

/* It lasts until the handler returns. Its strings come from the file: escape them. */
struct ptmod_message {
	const struct ptmod_context *context;
	uint64_t tsc; /* of its last word */
	uint32_t kind; /* enum ptmod_message_kind */
	uint32_t flags; /* PTMOD_MESSAGE_* */
	const char *text; /* a NUL follows it, and %c can put one inside */
	size_t text_size;
	const char *format, *file; /* or NULL */
	uint32_t line;
	uint32_t mapping; /* of @ip, or 0 */
	uint64_t ip; /* that wrote its first word, or 0 */
	const uint64_t *values;
	uint32_t nr_values;
};

struct ptmod_messages_opts {
	size_t size;
	/* Returns 0, or a negative errno that is handed back to the caller. */
	int (*handle)(void *arg, const struct ptmod_message *message);
	void *arg;
};

struct ptmod_messages;

/* @trace must outlive @messages. */
PTMOD_API int ptmod_messages_open(struct ptmod_messages **messages, struct ptmod_trace *trace,
				  const struct ptmod_messages_opts *opts, struct ptmod_error *err);

/* Takes the next step of the flow, and calls the handler for each message that it completes. */
PTMOD_API int ptmod_messages_step(struct ptmod_messages *messages, const struct ptmod_step *step,
				  struct ptmod_error *err);

/* After the last step: hands over the messages that are still incomplete. */
PTMOD_API int ptmod_messages_finish(struct ptmod_messages *messages, struct ptmod_error *err);

PTMOD_API void ptmod_messages_close(struct ptmod_messages *messages);

#endif
