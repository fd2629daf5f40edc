// SPDX-License-Identifier: GPL-2.0
/*
 * seeds_tool TARGET PROGRAM: writes sound inputs for a fuzz target into the current folder.
 * seeds_tool unseal RECORDING: the same, from any recording.
 *
 * PROGRAM is workloads/fuzzed. The seeds are the same in every run.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <ptmod/log.h>
#include <ptmod/symbols.h>

#include "capture/collect/writer_hooks.h"
#include "fuzz/inputs.h"
#include "recording/ptm/format.h"
#include "recording/writer.h"
#include "sideband/task_events.h"

#define PID 7

#define PSB "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
#define PSBEND "\x02\x23"
#define TSC(byte) "\x19\0" byte "\0\0\0\0\0"
#define TMA_CBR "\x02\x73\x01\0\0\x02\0\x02\x03\x18\0"
#define MODE_64 "\x99\x01"
#define IP(byte) byte "\0\x10\0\0\0"
#define TIP(byte) "\x6d" IP(byte)
#define PGE(byte) "\x71" IP(byte)
#define FUP(byte) "\x7d" IP(byte)
#define PGD "\x01"
#define PTW "\x02\x32\x40\0\x10\0\0\0\0\xb7"
#define GUEST_CR3_0x1000 "\x02\xc8\x01\0\0\0\0\x02\x43\x01\x01\0\0\0\0"

/* Twice round the loop; the indirect call; an interrupt; the system call; an overflow. */
#define FLOW                                                                             \
	PTW "\x59\x01\x1e" PTW "\x0b\x14" TIP("\x10") PTW "\x0e" FUP("\x09") TIP("\x30") \
		TSC("\x20") TIP("\x09") PGD "\x59\x02" PGE("\x0b") "\x02\xf3" FUP("\x09") PGD

static const char host_packets[] = PSB TSC("\x10") TMA_CBR MODE_64 PSBEND PGE("\0") FLOW;
static const char guest_packets[] = PSB TSC("\x10") GUEST_CR3_0x1000 MODE_64 FUP("\0") PSBEND FLOW;

static const char *program;
static struct ptmod_bytes code;
static struct ptmod_error error;
static FILE *seed;

static void check(int status)
{
	if (status < 0)
		errx(1, "%s", error.message);
}

static void begin(const char *name)
{
	if (seed && fclose(seed))
		err(1, "cannot write a seed");
	seed = fopen(name, "w");
	if (!seed)
		err(1, "%s", name);
}

static void put(const void *bytes, size_t size)
{
	fwrite(bytes, 1, size, seed);
}

#define PUT(type, ...) put((type[]){ __VA_ARGS__ }, sizeof((type[]){ __VA_ARGS__ }))

static void load_code(void)
{
	struct ptmod_code_opts opts = { .size = sizeof(opts), .path = program, .elf = true };
	static struct ptmod_trace *trace;

	check(ptmod_trace_open_raw(&trace, NULL, 0, NULL, &error));
	check(ptmod_trace_add_code(trace, &opts, &error));
	if (ptmod_object_section(ptmod_object_get(trace, 0), ".text", &code))
		errx(1, "%s has no code", program);
}

static void seed_flow(void)
{
	begin("loop");
	PUT(struct flow_input, { code.size, 0x5e, 3, 24, 2, 200, 0 });
	put(code.bytes, code.size);
	put(host_packets, sizeof(host_packets));
	put(guest_packets, sizeof(guest_packets));
}

static void unseal(const char *path)
{
	static uint8_t payload[PTM_MAX_CHUNK];
	struct ptm_header header;
	struct ptmod_trace *trace;
	struct ptm_place place;

	check(ptmod_trace_open(&trace, path, NULL, &error));
	check(trace_file_read(trace_file(trace), 0, &header, sizeof(header), &error));
	put(&header, sizeof(header));
	for (uint64_t at = 0; ptm_find_chunk(trace_file(trace), at, &place, &error) > 0;) {
		check(ptm_read_chunk(trace_file(trace), &place, payload, &error));
		at = place.position + sizeof(place.chunk) + place.chunk.stored_size;
		place.chunk.packing = PTM_PLAIN;
		place.chunk.header_sum = 0;
		put(&place.chunk, sizeof(place.chunk));
		put(payload, place.chunk.size);
	}
	ptmod_trace_close(trace);
}

static void add_records(struct writer *writer)
{
	static uint8_t page[4096];
	const struct sideband records[] = {
		{ .type = SIDEBAND_CLOCK, .clock = { 0, 1000, 11 } },
		{ .type = SIDEBAND_INFO, .name = "command", .bytes = "fuzzed", .nr_bytes = 6 },
		{ .type = SIDEBAND_EXEC, .pid = PID, .tid = PID, .name = "fuzzed" },
		{ .type = SIDEBAND_MAP,
		  .pid = PID,
		  .tid = PID,
		  .name = program,
		  .map = { .address = code.address, .size = code.size, .offset = code.offset } },
		{ .type = SIDEBAND_FORK,
		  .pid = PID + 1,
		  .tid = PID + 1,
		  .tsc = 2,
		  .parent = { PID, PID } },
		{ .type = SIDEBAND_SWITCH, .cpu = 1, .pid = PID + 1, .tid = PID + 1, .tsc = 3 },
		{ .type = SIDEBAND_KSYMBOL,
		  .pid = -1,
		  .map = { .address = -4096ull, .size = 2 },
		  .name = "bpf",
		  .bytes = "\x90\xc3",
		  .nr_bytes = 2 },
		{ .type = SIDEBAND_TEXT_POKE,
		  .tsc = 4,
		  .poke = { -4096ull, 1 },
		  .bytes = "\x90\xcc",
		  .nr_bytes = 2 },
		{ .type = SIDEBAND_VM_ENTRY,
		  .pid = PID,
		  .tid = PID,
		  .tsc = 5,
		  .vcpu = { .vm = 1, .paging = SIDEBAND_PAGING_4_LEVEL } },
		{ .type = SIDEBAND_GUEST_PAGE,
		  .pid = PID,
		  .tid = PID,
		  .bytes = page,
		  .nr_bytes = sizeof(page),
		  .page = { code.address, 0x1000, SIDEBAND_PAGING_4_LEVEL, 1, 1 } },
		{ .type = SIDEBAND_GUEST_FILE,
		  .flags = SIDEBAND_KALLSYMS,
		  .pid = PID,
		  .bytes = "ffffffff81000000 T f\n",
		  .nr_bytes = 21,
		  .guest_file = { 0, 21, 0xffffffff81000002, 1, 1 } },
		{ .type = SIDEBAND_GUEST_CODE,
		  .pid = PID,
		  .bytes = page,
		  .nr_bytes = 1024,
		  .guest_code = { 0xffffffff81000000, 0, 1, 0, 1, 1, 0 } },
		{ .type = SIDEBAND_GUEST_CHECK,
		  .pid = PID,
		  .tsc = 0x2800,
		  .guest_check = { .vm = 1, .is_upper = 1 } },
		{ .type = SIDEBAND_GUEST_TASK,
		  .pid = PID,
		  .tid = PID,
		  .tsc = 5,
		  .name = "task",
		  .guest_task = { 1, 7, 8, 0, 0 } },
		{ .type = SIDEBAND_SNAPSHOT, .tsc = 0x3000, .name = "signal" },
		{ .type = SIDEBAND_END, .pid = PID, .tid = PID, .tsc = 0x3000, .status = 11 },
	};

	memcpy(page, code.bytes, code.size);
	for (size_t i = 0; i < ARRAY_SIZE(records); i++)
		check(writer_add(writer, &records[i], &error));
}

static void add_task_events(struct writer *writer)
{
	const struct task_event events[] = {
		{ TASK_SYSCALL, PID, 0x2001, .syscall = { 0, 0x10000b, 3, { 3, 0x1000, 1 } } },
		{ TASK_OFF_CPU, PID, 0x2002, .wait.cause = PTMOD_WAIT_ASLEEP },
		{ TASK_WAKEUP, PID, 0x2003,
		  .wait = { PTMOD_WAKER_TASK, { 8, 8, "waker" }, 0x2004 } },
		{ TASK_RESULT, PID, 0x2005, .result = { 1, 0x2001 } },
		{ TASK_SYSCALL_I386, PID, 0x2006, .syscall = { 20, 0x10000b, 0, { 0 } } },
		{ TASK_MISSED, PID, 0x2800, .missed = { 0x2700, TASK_EVENTS_WAITS } },
	};
	uint8_t bytes[ARRAY_SIZE(events) * TASK_EVENT_MAX_BYTES];
	struct sideband record = { SIDEBAND_TASK_EVENTS, TASK_EVENTS_WAITS | TASK_EVENTS_SYSCALLS,
				   .bytes = bytes };
	struct task_event_base base = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		record.nr_bytes =
			task_event_pack(bytes + record.nr_bytes, &base, &events[i]) - bytes;
	check(writer_add(writer, &record, &error));
}

static void seed_recording(void)
{
	struct ptmod_cpu cpu = {
		.family = 6, .model = 0x5e, .mtc_freq = 3, .cpuid_15_eax = 2, .cpuid_15_ebx = 200
	};
	struct trace_span span = { .tsc = 0x1000, .pid = PID, .tid = PID };
	struct writer *writer;

	begin("sealed");
	check(writer_open_collecting(&writer,
				     &(struct writer_opts){ .fd = fileno(seed), .name = "sealed" },
				     &collector_ops, &error));
	check(writer_add_setup(writer, &cpu, &error));
	add_records(writer);
	add_task_events(writer);
	for (int stream = 0; stream < 2; stream++) {
		check(writer_add_stream(writer, stream, &error));
		check(writer_begin_span(writer, stream, &span, &error));
		check(writer_trace(writer, stream, host_packets, sizeof(host_packets), &error));
		span.loss = TRACE_LOSS_RING_FULL;
		check(writer_begin_span(writer, stream, &span, &error));
		check(writer_trace(writer, stream, guest_packets, sizeof(guest_packets), &error));
		span.tid = TRACE_TID_BY_TIME;
	}
	check(writer_close(writer, NULL, &error));
	begin("unsealed");
	unseal("sealed");
}

static void seed_unsealed(void)
{
	begin(basename(program));
	unseal(program);
}

static void seed_jitdump(void)
{
	const uint64_t address = FUZZ_CODE_ADDRESS;

	begin("dump");
	PUT(uint32_t, 0x4a695444, 1, 40, 62, 0, PID);
	PUT(uint64_t, 100, 0);
	PUT(uint32_t, 2, 32 + 2 * 24);
	PUT(uint64_t, 200, address, 2);
	for (uint64_t line = 1; line <= 2; line++) {
		PUT(uint64_t, address + line, line);
		put("main.js", 8);
	}
	PUT(uint32_t, 0, 56 + 8 + code.size, 200, 0, PID, PID);
	PUT(uint64_t, address, address, code.size, 1);
	put("_Z4workv", 7);
	PUT(uint8_t, 0);
	put(code.bytes, code.size);
	PUT(uint32_t, 1, 64, 300, 0, PID, PID);
	PUT(uint64_t, address + 16, address, address + 16, code.size, 1);
	begin("map");
	fputs("100000 10 start\n0x100010 0x20 LazyCompile:*work main.js:3\r\n", seed);
}

static void seed_log(void)
{
	static const char table[] = "\x3e\x26" PTLOG_SITE_MAGIC "\0a.c\0"
				    "12\0%-5d %s %2$.*1$s %#llx %Lg %lc %p %%";
	const uint64_t site = FUZZ_CODE_ADDRESS + 2;

	begin("messages");
	PUT(struct log_input, { sizeof(table) });
	put(table, sizeof(table));
	PUT(struct log_word, { PTLOG_HEADER(PTLOG_KIND_MESSAGE, 6, site), 0, 0 }, { 3, 1, 0 },
	    { PTLOG_HEADER(PTLOG_KIND_COUNTER, 1, site), 0, 0 }, { 9, 1, 0 }, { site, 1, 0 },
	    { 1, 1, 0 }, { 2, LOG_WORD_NO_IP, 0 }, { 'x', 1, 0 }, { 4, 1, 0 }, { 5, 2, 1 },
	    { PTLOG_HEADER(PTLOG_KIND_BEGIN, 2, site), 0, 1 }, { 0, LOG_WORD_GAP, 1 });
}

/* The tables lie in the pages from 0x1000 up, and the code at 0x8000. */
static void seed_guest_mode(const char *name, uint8_t paging, int levels, int entry_size)
{
	struct guest_input input = {
		.cr3 = 0x1000,
		.address = FUZZ_CODE_ADDRESS,
		.slots = { { 0, 0x9000, 0 }, { FUZZ_CODE_ADDRESS, 0x1000, 0x8000 } },
		.paging = paging,
		.nr_stores = levels + 8,
	};

	begin(name);
	put(&input, sizeof(input));
	for (int level = 1; level < levels; level++)
		PUT(struct guest_word, { level << 12, (level + 1) << 12 | 1 });
	if (levels)
		PUT(struct guest_word,
		    { levels << 12 | (FUZZ_CODE_ADDRESS >> 12) * entry_size, 0x8001 });
	for (int at = 0; at < 64; at += 8)
		PUT(struct guest_word, { 0x8000 + at, load_le(code.bytes + at, 8) });
	put(guest_packets, sizeof(guest_packets));
}

static void seed_guest(void)
{
	seed_guest_mode("none", SIDEBAND_PAGING_NONE, 0, 0);
	seed_guest_mode("32", SIDEBAND_PAGING_32_PSE, 2, 4);
	seed_guest_mode("pae", SIDEBAND_PAGING_PAE, 3, 8);
	seed_guest_mode("4-level", SIDEBAND_PAGING_4_LEVEL, 4, 8);
	seed_guest_mode("5-level", SIDEBAND_PAGING_5_LEVEL, 5, 8);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*write)(void);
	} targets[] = {
		{ "flow", seed_flow }, { "recording", seed_recording }, { "jitdump", seed_jitdump },
		{ "log", seed_log },   { "guest", seed_guest },		{ "unseal", seed_unsealed },
	};

	for (size_t i = 0; argc == 3 && i < ARRAY_SIZE(targets); i++) {
		if (strcmp(argv[1], targets[i].name))
			continue;
		program = argv[2];
		if (targets[i].write != seed_unsealed)
			load_code();
		targets[i].write();
		return !!fclose(seed);
	}
	errx(2, "usage: seeds_tool TARGET PROGRAM");
}
