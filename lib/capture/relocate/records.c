// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Each record is passed on before its code can run, as a live decoder needs. */
#include "capture/host.h"
#include "capture/relocate/records.h"
#include "x86/insn.h"

static void add(struct records *records, struct sideband record)
{
	record.cpu = -1;
	record.tid = record.pid;
	record.tsc = host_tsc();
	if (!records->err.code)
		consumers_call(records->consumers, sideband, &record, &records->err);
}

static void add_code(struct records *records, struct sideband record, const uint8_t *code,
		     const struct copy_note *notes, size_t count)
{
	uint8_t bytes[RELOCATED_MAX_NOTES * (INSN_MAX_LENGTH + sizeof(*notes))];

	for (size_t i = 0; i < count; i++)
		record.relocated.size += notes[i].size;
	memcpy(mempcpy(bytes, code, record.relocated.size), notes, count * sizeof(*notes));
	record.type = SIDEBAND_RELOCATED;
	record.bytes = bytes;
	record.nr_bytes = record.relocated.size + count * sizeof(*notes);
	add(records, record);
}

void records_add_runtime(struct records *records)
{
	struct sideband record = { .relocated = { RUNTIME_CODE, .arena = RUNTIME_ARENA } };
	struct copy_note notes[RELOCATED_MAX_NOTES];
	size_t count = 0;

	for (const uint8_t *at = runtime_code;
	     runtime_address(at) < runtime_address(runtime_code_end); at += notes[count++].size) {
		notes[count] =
			(struct copy_note){ 0, insn_decode_full(at, 64).length, NOTE_LOOKUP };
		if (runtime_address(at) == runtime_address(runtime_enter))
			notes[count].flags |= NOTE_LEFT;
		if (runtime_address(at) == runtime_address(runtime_entered))
			notes[count].flags |= NOTE_ENTERED;
	}
	add_code(records, record, runtime_code, notes, count);
}

void records_add_map(struct records *records, int32_t pid, uint64_t number, uint64_t start,
		     uint64_t end)
{
	add(records, (struct sideband){ SIDEBAND_MAP, .pid = pid,
					.map = { start, end - start, .offset = number },
					.name = ARENA_NAME });
}

void records_add_copies(struct records *records, int32_t pid, const struct code_arena *arena,
			size_t first)
{
	for (size_t i = first; i < arena->runs.len; i++) {
		const struct note_run *run = &arena->runs.at[i];
		struct sideband record = {
			.pid = pid,
			.relocated = { run->address, 0, arena->module.start, arena->number },
		};

		add_code(records, record, arena->code.at + (run->address - arena->start),
			 arena->notes.at + run->first, code_arena_run_length(arena, i));
	}
}

void records_add_injected(struct records *records, int32_t pid, uint64_t ip)
{
	add(records, (struct sideband){ SIDEBAND_INJECTED, .pid = pid, .relocated.address = ip });
}
