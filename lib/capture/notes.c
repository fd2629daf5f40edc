// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The caller's thread writes the facts. Notices also come from the monitor, so the program's
 * callback runs there too.
 */
#include <stdarg.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <time.h>

#include "capture/notes.h"

#define NOTE_MAX 4096

struct note {
	char text[NOTE_MAX];
	size_t length;
};

/* What does not fit is cut off. */
static __printf(2, 0) void append_list(struct note *note, const char *format, va_list args)
{
	int length = vsnprintf(note->text + note->length, NOTE_MAX - note->length, format, args);

	note->length = min_u64(note->length + (length > 0 ? length : 0), NOTE_MAX - 1);
}

static __printf(2, 3) void append(struct note *note, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	append_list(note, format, args);
	va_end(args);
}

void capture_notify(const struct ptmod_capture *capture, const char *format, ...)
{
	struct note note = { .length = 0 };
	va_list args;

	va_start(args, format);
	append_list(&note, format, args);
	va_end(args);
	if (capture->opts.notify)
		capture->opts.notify(capture->opts.notify_arg, note.text);
}

void capture_warn(const struct ptmod_capture *capture, const char *format, ...)
{
	struct note note = { .length = 0 };
	struct sideband record = { .type = SIDEBAND_WARNING, .name = note.text };
	va_list args;

	va_start(args, format);
	append_list(&note, format, args);
	va_end(args);
	capture_notify(capture, "%s", note.text);
	/* A consumer that fails here fails again when it is closed. */
	consumers_call(&capture->consumers, sideband, &record, NULL);
}

static void tell_command(const struct ptmod_capture *capture, struct note *note)
{
	for (char *const *word = capture->opts.command; word && *word; word++) {
		const char *quote = **word && !strpbrk(*word, " \t\n|&;<>*?$\"") ? "" : "'";

		append(note, "%s%s%s%s", note->length ? " " : "", quote, *word, quote);
	}
}

static void tell_scope(const struct ptmod_capture *capture, struct note *note)
{
	static const char *const targets[] = {
		[TARGET_TASKS] = "process",
		[TARGET_CPUS] = "everything",
		[TARGET_COMMAND] = "the command",
		[TARGET_SELF] = "the recorder itself",
	};
	uint32_t flags = capture->driver.config.flags;

	append(note, "%s", capture->opts.nr_tids ? "thread" : targets[capture->driver.target]);
	vec_for_each(task, &capture->driver.tasks)
		append(note, " %d", *task);
	if (capture->opts.cpus)
		append(note, " on CPUs %s", capture->opts.cpus);
	if (flags & PTMOD_F_USER)
		append(note, flags & PTMOD_F_KERNEL ? ", user and kernel mode" : ", user mode");
	else
		append(note, ", kernel mode");
}

static void tell_mode(const struct ptmod_capture *capture, struct note *note)
{
	static const char *const modes[] = {
		[PTMOD_MODE_STREAM] = "stream",
		[PTMOD_MODE_LOSSLESS] = "lossless",
		[PTMOD_MODE_FLIGHT] = "flight recorder",
	};
	const struct ptmod_config *config = &capture->driver.config;

	append(note, "%s, rings of %llu KiB", modes[config->mode], config->ring_size >> 10);
}

static void tell_options(const struct ptmod_capture *capture, struct note *note)
{
	const struct ptmod_config *config = &capture->driver.config;

	append(note, "psb-period=%u", config->psb_period);
	for (uint32_t bit = 1; ptmod_feature_name(bit); bit <<= 1) {
		if (config->options & bit)
			append(note, " %s", ptmod_feature_name(bit));
		if (config->options & bit & PTMOD_OPT_MTC)
			append(note, " mtc-period=%u", config->mtc_period);
		if (config->options & bit & PTMOD_OPT_CYC)
			append(note, " cyc-threshold=%u", config->cyc_threshold);
		if (config->options & bit & PTMOD_OPT_CR3)
			append(note, "=%#llx", config->cr3);
	}
	for (size_t i = 0; i < capture->opts.nr_filters; i++)
		append(note, " filter=%s", capture->opts.filters[i]);
	for (size_t i = 0; i < capture->opts.nr_stops; i++)
		append(note, " stop-at=%s", capture->opts.stops[i]);
}

static int add_fact(const struct ptmod_capture *capture, const char *key, const char *text,
		    struct ptmod_error *err)
{
	struct sideband record = sideband_fact(key, text);

	return *text ? consumers_call(&capture->consumers, sideband, &record, err) : 0;
}

int capture_add_facts(const struct ptmod_capture *capture, struct ptmod_error *err)
{
	static const struct {
		const char *key;
		void (*tell)(const struct ptmod_capture *capture, struct note *note);
	} facts[] = {
		{ "command", tell_command },
		{ "scope", tell_scope },
		{ "mode", tell_mode },
		{ "options", tell_options },
	};
	struct utsname host = { 0 };
	time_t now = time(NULL);
	char date[64] = "";
	struct tm parts;
	int status = 0;

	for (size_t i = 0; !status && i < ARRAY_SIZE(facts); i++) {
		struct note note = { .length = 0 };

		facts[i].tell(capture, &note);
		status = add_fact(capture, facts[i].key, note.text, err);
	}
	uname(&host);
	if (gmtime_r(&now, &parts))
		strftime(date, sizeof(date), "%F %T UTC", &parts);
	status = status ?: add_fact(capture, "host", host.nodename, err);
	status = status ?: add_fact(capture, "kernel", host.release, err);
	return status ?: add_fact(capture, "date", date, err);
}
