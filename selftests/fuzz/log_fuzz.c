// SPDX-License-Identifier: GPL-2.0
/* The strings of <ptmod/log.h> in a program, and the words that it wrote. */
#include <stdlib.h>

#include <ptmod/messages.h>

#include "fuzz/fuzz.h"

static int check_message(void *unused, const struct ptmod_message *message)
{
	(void)unused;
	REQUIRE(message->text_size <= PTMOD_MESSAGE_MAX && !message->text[message->text_size]);
	REQUIRE(message->kind != PTMOD_MESSAGE_COUNTER || message->nr_values ||
		message->flags & PTMOD_MESSAGE_CUT);
	fuzz_touch(message->values, message->nr_values * sizeof(*message->values));
	fuzz_touch_text(message->format);
	fuzz_touch_text(message->file);
	return 0;
}

static void feed(struct ptmod_messages *messages, const struct log_word *word, uint64_t tsc)
{
	struct ptmod_context context = {
		.pid = 1,
		.tid = word->thread % 4 + 1,
		.vm = -1,
		.vcpu = -1,
	};
	struct ptmod_event event = {
		.type = word->writer == LOG_WORD_GAP ? PTMOD_EVENT_GAP : PTMOD_EVENT_PTWRITE,
		.width = sizeof(word->value),
		.ip = word->writer == LOG_WORD_NO_IP ? 0 : FUZZ_CODE_ADDRESS + word->writer,
		.value = word->value,
	};
	struct ptmod_step step = { .context = &context, .tsc = tsc, .event = &event };

	REQUIRE(!ptmod_messages_step(messages, &step, NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct ptmod_code_opts table = { .size = sizeof(table), .address = FUZZ_CODE_ADDRESS };
	struct ptmod_messages *messages;
	struct ptmod_trace *trace;
	struct log_input input;
	struct log_word word;

	fuzz_take(&data, &size, &input, sizeof(input));
	table.nr_bytes = min_u64(input.table_size, size);
	table.bytes = fuzz_copy(data, table.nr_bytes);
	data += table.nr_bytes;
	size -= table.nr_bytes;

	REQUIRE(!ptmod_trace_open_raw(&trace, NULL, 0, NULL, NULL));
	ptmod_trace_add_code(trace, &table, NULL);
	REQUIRE(!ptmod_messages_open(&messages, trace,
				     SIZED(ptmod_messages_opts, .handle = check_message), NULL));
	for (uint64_t tsc = 1; size; tsc++) {
		fuzz_take(&data, &size, &word, sizeof(word));
		feed(messages, &word, tsc);
	}
	REQUIRE(!ptmod_messages_finish(messages, NULL));
	ptmod_messages_close(messages);
	ptmod_trace_close(trace);
	free((void *)table.bytes);
	return 0;
}
