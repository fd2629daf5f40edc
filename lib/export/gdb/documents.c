// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The objects that gdb reads with qXfer. Each is made when gdb asks for its start. */
#include <inttypes.h>

#include <ptmod/text.h>

#include "export/gdb/server.h"

/* As an attribute's value. XML takes neither control characters nor bytes that are no UTF-8. */
static void put_xml(struct byte_writer *to, const char *text)
{
	size_t size = strlen(text);
	char *escaped = malloc(PTMOD_TEXT_ESCAPED_MAX(size) + 1);

	to->failed |= !escaped;
	size = escaped ? ptmod_text_escape(escaped, text, size) : 0;
	for (size_t i = 0; i < size; i++) {
		if (strchr("<>&\"", escaped[i]))
			put_text(to, "&#%d;", escaped[i]);
		else
			bytes_put(to, &escaped[i], 1);
	}
	free(escaped);
}

static void write_features(struct ptmod_gdb *gdb, struct byte_writer *to)
{
	put_text(to, "<target><architecture>%s</architecture><osabi>GNU/Linux</osabi></target>",
		 gdb->memory.markers.is_32_bit ? "i386" : "i386:x86-64");
}

static void write_program(struct ptmod_gdb *gdb, struct byte_writer *to)
{
	const struct loaded_file *program = gdb->memory.program;

	if (program)
		bytes_put(to, program->path, strlen(program->path));
}

/* gdb finds where a PIE and its interpreter lie by these. */
static void write_auxv(struct ptmod_gdb *gdb, struct byte_writer *to)
{
	const struct loaded_file *program = gdb->memory.program ?: &(struct loaded_file){ 0 };
	const uint64_t words[][2] = {
		{ AT_PHDR, program->headers },
		{ AT_PHENT, program->header.e_phentsize },
		{ AT_PHNUM, program->header.e_phnum },
		{ AT_BASE, gdb->memory.interpreter ? gdb->memory.interpreter->bias : 0 },
		{ AT_ENTRY, program->bias + program->header.e_entry },
		{ AT_NULL },
	};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(words); i++)
		bytes_put(to, &words[i / 2][i % 2], gdb->memory.markers.is_32_bit ? 4 : 8);
}

/* gdb tells libraries apart by the address of their link map, and reads nothing there. */
static void put_library(struct byte_writer *to, size_t number, const struct loaded_file *file)
{
	put_text(to, "<library name=\"");
	put_xml(to, file->path);
	put_text(to,
		 "\" lm=\"0x%zx\" l_addr=\"0x%" PRIx64 "\" l_ld=\"0x%" PRIx64 "\" lmid=\"0x0\"/>",
		 number + 1, file->bias, file->dynamic);
}

static void write_libraries(struct ptmod_gdb *gdb, struct byte_writer *to)
{
	const struct gdb_memory *memory = &gdb->memory;

	put_text(to, "<library-list-svr4 version=\"1.0\">");
	vec_for_each(file, &memory->files) {
		if (file != memory->program)
			put_library(to, file - memory->files.at, file);
	}
	put_library(to, memory->files.len, &(struct loaded_file){ .path = MARKERS_PATH });
	put_text(to, "</library-list-svr4>");
}

static void write_threads(struct ptmod_gdb *gdb, struct byte_writer *to)
{
	put_text(to, "<threads>");
	vec_for_each(thread, &gdb->threads) {
		put_text(to, "<thread id=\"p%x.%x\" name=\"", gdb->window.pid, thread->tid);
		put_xml(to,
			ptmod_trace_thread_name(gdb->trace, thread->tid, gdb->memory.tsc) ?: "");
		put_text(to, "\"/>");
	}
	put_text(to, "</threads>");
}

/* With this, gdb starts its record target unasked. */
static void write_configuration(struct ptmod_gdb *gdb, struct byte_writer *to)
{
	(void)gdb;
	put_text(to, "<btrace-conf version=\"1.0\"><bts/></btrace-conf>");
}

static void write_btrace(struct ptmod_gdb *gdb, struct byte_writer *to)
{
	const struct btrace *thread = gdb->selected;

	put_text(to, "<btrace version=\"1.0\">");
	for (size_t i = gdb->has_history ? 0 : thread->blocks.len; i--;)
		put_text(to, "<block begin=\"0x%" PRIx64 "\" end=\"0x%" PRIx64 "\"/>",
			 thread->blocks.at[i].first, thread->blocks.at[i].last);
	put_text(to, "</btrace>");
	gdb->has_history = false;
}

static const struct document {
	const char *request;
	void (*write)(struct ptmod_gdb *gdb, struct byte_writer *to);
} documents[] = {
	{ "features:read:", write_features }, { "exec-file:read:", write_program },
	{ "auxv:read:", write_auxv },	      { "libraries-svr4:read:", write_libraries },
	{ "threads:read:", write_threads },   { "btrace-conf:read:", write_configuration },
	{ "btrace:read:", write_btrace },
};

static void answer(struct ptmod_gdb *gdb, const struct document *document, const char *annex,
		   struct byte_writer *reply)
{
	struct byte_writer *text = &gdb->document;
	const char *range = strchr(annex, ':');
	uint64_t offset, size;

	if (!range || !take_word(&range, ":") || !take_hex(&range, &offset) ||
	    !take_word(&range, ",") || !take_hex(&range, &size)) {
		put_text(reply, "E00");
		return;
	}
	if (!offset) {
		text->bytes.len = 0;
		document->write(gdb, text);
	}
	offset = min_u64(offset, text->bytes.len);
	size = min_u64(min_u64(size, text->bytes.len - offset), GDB_PACKET_SIZE / 2 - 32);
	put_text(reply, offset + size < text->bytes.len ? "m" : "l");
	if (size)
		put_binary(reply, text->bytes.at + offset, size);
	reply->failed |= text->failed;
}

/* gdb asks for a delta only if it has a history. When that fails, it asks for what is new. */
void documents_answer(struct ptmod_gdb *gdb, const char *request, struct byte_writer *reply)
{
	if (take_word(&request, "btrace:read:delta:")) {
		gdb->has_history = true;
		put_text(reply, "E.Nothing more has run.");
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(documents); i++) {
		if (take_word(&request, documents[i].request)) {
			answer(gdb, &documents[i], request, reply);
			return;
		}
	}
}
