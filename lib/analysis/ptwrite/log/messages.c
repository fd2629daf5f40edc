// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Puts PTWRITE words together into messages.
 *
 * - Whatever interrupts a message may log too, so a thread's partial messages form a stack, and an
 *   argument goes to the latest.
 * - A word's role is told by the prefix of the instruction that wrote it, since any value can look
 *   like a header. Only where that code is unknown does the value decide.
 * - A gap ends all partial messages of its thread. They are delivered marked as cut, and never
 *   completed with later words.
 */
#include <inttypes.h>

#include <ptmod/log.h>
#include <ptmod/messages.h>

#include "analysis/ptwrite/log/emulated_ptwrite.h"
#include "analysis/ptwrite/log/format.h"
#include "x86/mem_writes.h"
#include "analysis/ptwrite/thread_state.h"

#define MAX_ARGUMENTS 15
#define MAX_NESTING 8
#define MAX_FILE_NAME 4096

enum role {
	ROLE_UNKNOWN, /* the writing instruction cannot be seen */
	ROLE_HEADER,
	ROLE_ARGUMENT,
	ROLE_ADDRESS, /* from ptmod-cc */
	ROLE_FOREIGN,
};

struct word {
	uint64_t value, ip;
	uint32_t mapping;
	uint32_t flags; /* PTMOD_MESSAGE_* */
	enum role role;
};

struct partial_message {
	struct ptmod_message message;
	uint32_t nr_wanted;
	uint64_t values[MAX_ARGUMENTS];
};

struct writer {
	struct data_thread thread;
	struct emulated emulated;
	VEC(struct partial_message) partials;
};

struct ptmod_messages {
	struct ptmod_messages_opts opts;
	struct data_threads threads;
	struct thread_code place;
	uint32_t mapping; /* of the message being formatted */
	struct log_text text;
};

static const char *find_constant(void *arg, uint64_t address, size_t *size)
{
	struct ptmod_messages *messages = arg;

	return thread_code_constant(&messages->place, messages->mapping, address, size);
}

static void write_text(struct ptmod_messages *messages, const struct ptmod_message *message)
{
	struct log_arguments arguments = { message->values, message->nr_values, find_constant,
					   messages };
	struct log_text *text = &messages->text;

	text->len = 0;
	text->at[0] = '\0';
	messages->mapping = message->mapping;
	if (!message->format) {
		for (size_t i = 0; i < message->nr_values; i++)
			log_print(text, "%s0x%" PRIx64, i ? " " : "", message->values[i]);
	} else if (message->kind == PTMOD_MESSAGE_COUNTER) {
		log_print(text, "%s", message->format);
	} else {
		log_format(text, message->format, &arguments);
	}
}

static int deliver(struct ptmod_messages *messages, struct writer *writer,
		   struct partial_message *partial)
{
	struct ptmod_message *message = &partial->message;

	message->context = &writer->thread.context;
	message->tsc = writer->thread.tsc;
	message->values = partial->values;
	if (message->nr_values < partial->nr_wanted)
		message->flags |= PTMOD_MESSAGE_CUT;
	write_text(messages, message);
	message->text = messages->text.at;
	message->text_size = messages->text.len;
	return messages->opts.handle(messages->opts.arg, message);
}

static int deliver_latest(struct ptmod_messages *messages, struct writer *writer)
{
	return deliver(messages, writer, &writer->partials.at[--writer->partials.len]);
}

static int deliver_oldest(struct ptmod_messages *messages, struct writer *writer)
{
	int status = deliver(messages, writer, writer->partials.at);

	vec_remove(&writer->partials, 0);
	return status;
}

/* One that was cut in its first word has no partial message yet. */
static int report_lost_word(struct ptmod_messages *messages, struct writer *writer,
			    const struct emulated_value *value)
{
	struct partial_message partial = { .nr_wanted = 1 };

	if (value->prefix == PTLOG_ARGUMENT_PREFIX && writer->partials.len)
		return 0;
	partial.message.flags = PTMOD_MESSAGE_EMULATED | PTMOD_MESSAGE_NO_FORMAT;
	partial.message.ip = value->ip;
	partial.message.mapping = value->mapping;
	return deliver(messages, writer, &partial);
}

static int cut_all(struct ptmod_messages *messages, struct writer *writer)
{
	int status = 0;

	for (unsigned int i = 0; i < writer->emulated.len && !status; i++)
		status = report_lost_word(messages, writer, &writer->emulated.at[i]);
	writer->emulated.len = 0;
	while (writer->partials.len && !status)
		status = deliver_oldest(messages, writer);
	return status;
}

/* Steps over a string of at most @limit bytes; NULL if it does not end. */
static const char *take_string(const char **at, size_t *left, size_t limit)
{
	const char *string = *at;
	size_t size = strnlen(string, min_u64(*left, limit));

	if (size == min_u64(*left, limit))
		return NULL;
	*at += size + 1;
	*left -= size + 1;
	return string;
}

/* A site is four strings in the program's constants: the magic, file, line and format. */
static bool read_site(struct ptmod_messages *messages, uint64_t address,
		      struct ptmod_message *message)
{
	const char *magic, *file, *line, *at;
	size_t left;

	at = thread_code_constant(&messages->place, message->mapping, address, &left);
	magic = at ? take_string(&at, &left, sizeof(PTLOG_SITE_MAGIC)) : NULL;
	if (!magic || strcmp(magic, PTLOG_SITE_MAGIC))
		return false;
	file = take_string(&at, &left, MAX_FILE_NAME);
	line = file ? take_string(&at, &left, sizeof("4294967295")) : NULL;
	message->format = line ? take_string(&at, &left, PTMOD_MESSAGE_MAX + 1) : NULL;
	if (!message->format)
		return false;
	message->file = file;
	message->line = strtoul(line, NULL, 10);
	return true;
}

/* A header is its site's address plus a tag in the top 16 bits: the magic, kind and count. */
static bool read_header(struct ptmod_messages *messages, uint64_t header,
			struct partial_message *partial)
{
	static const uint8_t kinds[] = {
		[PTLOG_KIND_MESSAGE] = PTMOD_MESSAGE_TEXT,
		[PTLOG_KIND_BEGIN] = PTMOD_MESSAGE_BEGIN,
		[PTLOG_KIND_END] = PTMOD_MESSAGE_END,
		[PTLOG_KIND_COUNTER] = PTMOD_MESSAGE_COUNTER,
	};
	uint64_t address = (int64_t)(header << 16) >> 16;
	unsigned int tag = (header - address) >> 48, kind = tag >> 4 & 15;

	if (tag >> 8 != PTLOG_MAGIC)
		return false;
	partial->nr_wanted = tag & 15;
	if (kind == PTLOG_KIND_COUNTER && !partial->nr_wanted)
		return false;
	if (kind < ARRAY_SIZE(kinds))
		partial->message.kind = kinds[kind];
	if (kind >= ARRAY_SIZE(kinds) || !read_site(messages, address, &partial->message))
		partial->message.flags |= PTMOD_MESSAGE_NO_FORMAT;
	return true;
}

/* Arguments that have lost their header are gathered until something else comes. */
static bool lacks_header(const struct writer *writer)
{
	return writer->partials.len &&
	       writer->partials.at[writer->partials.len - 1].nr_wanted > MAX_ARGUMENTS;
}

static int add_partial(struct ptmod_messages *messages, struct writer *writer,
		       const struct partial_message *partial)
{
	int status = 0;

	if (lacks_header(writer))
		status = deliver_latest(messages, writer);
	else if (writer->partials.len == MAX_NESTING)
		status = deliver_oldest(messages, writer);
	return status ?: vec_push(&writer->partials, *partial);
}

static int take_word(struct ptmod_messages *messages, struct writer *writer,
		     const struct word *word)
{
	struct partial_message fresh = {
		.message = { .ip = word->ip, .mapping = word->mapping, .flags = word->flags },
	};
	bool has_partial = writer->partials.len;
	enum role role = word->role;
	struct partial_message *partial;
	int status = 0;

	if (role == ROLE_ADDRESS)
		return 0;
	if ((role == ROLE_HEADER || role == ROLE_UNKNOWN) &&
	    read_header(messages, word->value, &fresh) &&
	    (role == ROLE_HEADER || fresh.message.format)) {
		status = add_partial(messages, writer, &fresh);
	} else if (role == ROLE_ARGUMENT || (role == ROLE_UNKNOWN && has_partial)) {
		fresh.message.flags |= PTMOD_MESSAGE_NO_FORMAT;
		fresh.nr_wanted = UINT32_MAX;
		status = has_partial ? 0 : add_partial(messages, writer, &fresh);
		if (status)
			return status;
		partial = &writer->partials.at[writer->partials.len - 1];
		partial->values[partial->message.nr_values++] = word->value;
		partial->message.flags |= word->flags;
	} else {
		fresh.message.kind = PTMOD_MESSAGE_VALUE;
		fresh.message.flags = word->flags;
		fresh.values[fresh.message.nr_values++] = word->value;
		fresh.nr_wanted = 1;
		return deliver(messages, writer, &fresh);
	}
	if (status)
		return status;
	partial = &writer->partials.at[writer->partials.len - 1];
	if (partial->message.nr_values == min_u64(partial->nr_wanted, MAX_ARGUMENTS))
		status = deliver_latest(messages, writer);
	return status;
}

static enum role role_of(uint8_t prefix)
{
	switch (prefix) {
	case PTLOG_HEADER_PREFIX:
		return ROLE_HEADER;
	case PTLOG_ARGUMENT_PREFIX:
		return ROLE_ARGUMENT;
	case MEM_REGISTER_PREFIX:
		return ROLE_ADDRESS;
	default:
		return ROLE_FOREIGN;
	}
}

static int take_event(struct ptmod_messages *messages, struct writer *writer,
		      const struct ptmod_event *event)
{
	struct word word = { .value = event->value, .ip = event->ip };
	const uint8_t *code = NULL;

	if (event->ip)
		code = thread_code_bytes(&messages->place, event->ip, 1, &word.mapping);
	word.role = code ? role_of(*code) : ROLE_UNKNOWN;
	if (code && *code == mem_write_fs[0]) {
		code = thread_code_bytes(&messages->place, event->ip, sizeof(mem_write_fs),
					 &word.mapping);
		if (code && !memcmp(code, mem_write_fs, sizeof(mem_write_fs)))
			word.role = ROLE_ADDRESS;
	}
	return take_word(messages, writer, &word);
}

static int take_blocks(struct ptmod_messages *messages, struct writer *writer,
		       const struct ptmod_step *step)
{
	for (size_t i = 0; i < step->nr_blocks; i++) {
		const struct ptmod_block *block = step->blocks[i];
		const struct emulated_value *value;
		struct word word;
		int status;

		if (!writer->emulated.len && !emulated_may_begin(block))
			continue;
		value = emulated_take(&writer->emulated, &messages->place, block);
		if (!value)
			continue;
		word = (struct word){
			.value = value->value,
			.ip = value->ip,
			.mapping = value->mapping,
			.flags =
				PTMOD_MESSAGE_EMULATED | (value->lost_bits ? PTMOD_MESSAGE_CUT : 0),
			.role = role_of(value->prefix),
		};
		status = take_word(messages, writer, &word);
		if (status)
			return status;
	}
	return 0;
}

int ptmod_messages_step(struct ptmod_messages *messages, const struct ptmod_step *step,
			struct ptmod_error *err)
{
	struct data_thread *thread;
	int status = data_threads_step(&messages->threads, step, &thread, err);
	struct writer *writer;

	if (status < 0)
		return status;
	writer = (struct writer *)thread;
	thread_code_set(&messages->place, step);
	if (status)
		status = cut_all(messages, writer);
	if (!status && !step->event)
		status = take_blocks(messages, writer, step);
	else if (!status && step->event->type == PTMOD_EVENT_PTWRITE)
		status = take_event(messages, writer, step->event);
	return data_handler_error(status, "messages", err);
}

int ptmod_messages_finish(struct ptmod_messages *messages, struct ptmod_error *err)
{
	vec_for_each(thread, &messages->threads.all) {
		struct ptmod_step step = { .context = &(*thread)->context, .tsc = (*thread)->tsc };
		int status;

		thread_code_set(&messages->place, &step);
		status = cut_all(messages, (struct writer *)*thread);
		if (status)
			return data_handler_error(status, "messages", err);
	}
	return 0;
}

int ptmod_messages_open(struct ptmod_messages **result, struct ptmod_trace *trace,
			const struct ptmod_messages_opts *opts, struct ptmod_error *err)
{
	struct ptmod_messages_opts ours;
	struct ptmod_messages *messages;
	int status = sized_import(&ours, sizeof(ours), opts, err);

	if (status)
		return status;
	if (!ours.handle)
		return error_set(err, -EINVAL, "messages need a handler: set opts->handle");
	messages = calloc(1, sizeof(*messages));
	if (!messages)
		return error_nomem(err);
	messages->opts = ours;
	messages->place.trace = trace;
	data_threads_init(&messages->threads, trace, sizeof(struct writer));
	*result = messages;
	return 0;
}

void ptmod_messages_close(struct ptmod_messages *messages)
{
	if (!messages)
		return;
	vec_for_each(thread, &messages->threads.all)
		vec_free(&((struct writer *)*thread)->partials);
	data_threads_free(&messages->threads);
	free(messages);
}
