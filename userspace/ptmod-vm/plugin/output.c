// SPDX-License-Identifier: GPL-2.0
/* Writes the trace to a single range or through ToPA tables, and checks both. */
#include <inttypes.h>

#include "model.h"

#define MASK_LOW_ONES 0x7f
#define INDEX_LIMIT BIT(25)
#define ENTRY_RESERVED (~(TOPA_END | TOPA_INT | TOPA_STOP | TOPA_SIZE | TOPA_ADDRESS))
#define DEVICE_SPACE 0xe0000000 /* up to 4 GiB: the APICs, PCI and the firmware */
#define HELD_BYTES 256
#define LONGEST_ERROR_DELAY 4096

/* Bytes that are still inside the CPU follow this header. */
struct held_run {
	uint64_t address;
	uint64_t size;
} __attribute__((packed));

/* Silicon reports an operational error when it pleases, and loses what it holds. */
static void fail(struct cpu *cpu, const char *rule, uint64_t value)
{
	struct output *out = &cpu->output;

	violation(cpu, rule, "%#" PRIx64 " (OUTPUT_BASE %#" PRIx64 ", entry %" PRIu64 ")", value,
		  out->table, out->index);
	out->broken = true;
	if (happens(cpu, SW_LATE_ERROR))
		out->error_delay = 1 + random_below(cpu, LONGEST_ERROR_DELAY);
	else
		cpu->msr.status |= STATUS_ERROR;
}

static void drain(struct cpu *cpu)
{
	struct output *out = &cpu->output;

	for (size_t at = 0; at < out->held->len;) {
		const struct held_run *run = (const void *)(out->held->data + at);

		if ((run->address >= DEVICE_SPACE && run->address <= UINT32_MAX) ||
		    !physical_write(cpu, run->address, run + 1, run->size))
			violation(cpu, "output-not-memory", "%#" PRIx64, (uint64_t)run->address);
		at += sizeof(*run) + run->size;
	}
	out->held->len = 0;
	out->held_limit = switches[SW_HOLD] ? random_below(cpu, switches[SW_HOLD]) : HELD_BYTES;
}

static void hold(struct output *out, const uint8_t *bytes, size_t size)
{
	struct held_run fresh = { .address = out->region + out->offset };
	struct held_run *run = out->held->len ? (void *)(out->held->data + out->held_run) : NULL;

	if (run && run->address + run->size == fresh.address) {
		run->size += size;
	} else {
		fresh.size = size;
		out->held_run = out->held->len;
		g_byte_array_append(out->held, (const void *)&fresh, sizeof(fresh));
	}
	g_byte_array_append(out->held, bytes, size);
}

static uint64_t read_entry(struct cpu *cpu, uint64_t table, uint64_t index)
{
	const struct output *out = &cpu->output;
	uint64_t address = table + index * sizeof(uint64_t);

	for (unsigned int i = 0; i < out->cached; i++) {
		if (out->cache[i].address == address)
			return out->cache[i].value;
	}
	return physical_word(cpu, address);
}

/* Reads ahead, so that later edits of these entries go unseen until the next enable. */
static void cache_entries(struct cpu *cpu)
{
	struct output *out = &cpu->output;
	uint64_t address = out->table + out->index * sizeof(uint64_t);

	while (out->cached < MIN(switches[SW_TOPA_CACHE], CACHED_ENTRIES)) {
		uint64_t value = physical_word(cpu, address);

		out->cache[out->cached++] = (struct topa_entry){ address, value };
		address = value & TOPA_END ? value & TOPA_ADDRESS : address + sizeof(uint64_t);
	}
}

static const char *entry_fault(struct cpu *cpu, uint64_t entry)
{
	const struct output *out = &cpu->output;

	if (entry & ENTRY_RESERVED)
		return "topa-reserved";
	if (entry & TOPA_END && entry & (TOPA_INT | TOPA_STOP))
		return "topa-end-flags";
	if (entry & TOPA_END && !out->index)
		return "topa-end-first";
	if (single_entry(cpu) && (out->index > 1 || (read_entry(cpu, out->table, 1) & ~TOPA_SIZE) !=
							    (out->table | TOPA_END)))
		return "topa-single-entry";
	if (!(entry & TOPA_END) && (entry & TOPA_ADDRESS) % (PAGE_BYTES << FIELD(entry, TOPA_SIZE)))
		return "topa-region-alignment";
	return NULL;
}

static void load_entry(struct cpu *cpu)
{
	struct output *out = &cpu->output;

	for (;;) {
		const char *fault;

		out->entry = read_entry(cpu, out->table, out->index);
		fault = entry_fault(cpu, out->entry);
		if (fault) {
			fail(cpu, fault, out->entry);
			return;
		}
		if (!(out->entry & TOPA_END))
			break;
		out->table = out->entry & TOPA_ADDRESS;
		out->index = 0;
	}
	out->region = out->entry & TOPA_ADDRESS;
	out->size = PAGE_BYTES << FIELD(out->entry, TOPA_SIZE);
	out->interrupted = false;
}

static void start_topa(struct cpu *cpu)
{
	struct output *out = &cpu->output;

	if (out->table % PAGE_BYTES) {
		fail(cpu, "topa-table-alignment", out->table);
		return;
	}
	cache_entries(cpu);
	load_entry(cpu);
	if (!out->broken && out->offset >= out->size)
		fail(cpu, "topa-offset", out->offset);
}

static void start_single_range(struct cpu *cpu)
{
	struct output *out = &cpu->output;
	uint64_t mask = (uint32_t)cpu->msr.output_mask | MASK_LOW_ONES;

	out->region = out->table;
	out->size = mask + 1;
	out->entry = 0;
	if (mask & out->size)
		fail(cpu, "range-mask", mask);
	else if (out->region & mask)
		fail(cpu, "range-alignment", mask);
	else if (out->offset > mask)
		fail(cpu, "range-offset", out->offset);
}

void output_start(struct cpu *cpu)
{
	struct output *out = &cpu->output;

	out->table = cpu->msr.output_base;
	out->index = FIELD(cpu->msr.output_mask, BITS(31, 7));
	out->offset = cpu->msr.output_mask >> 32;
	out->cached = 0;
	out->broken = false;
	drain(cpu);
	if (!trigger_en(cpu))
		return;
	if (cpu->msr.ctl & CTL_TOPA)
		start_topa(cpu);
	else
		start_single_range(cpu);
}

static void interrupt_once(struct cpu *cpu)
{
	struct output *out = &cpu->output;

	if (!(out->entry & TOPA_INT) || out->interrupted)
		return;
	out->interrupted = true;
	if (cpu->msr.ctl & CTL_PRESERVE)
		cpu->msr.status |= STATUS_PEND_PMI;
	pmi_raise(cpu);
}

static void finish_region(struct cpu *cpu)
{
	struct output *out = &cpu->output;

	if (out->entry & TOPA_STOP) {
		cpu->msr.status |= STATUS_STOPPED;
		cpu->counts[COUNT_STOPS]++;
		out->offset -= happens(cpu, SW_STOP_OFFSET);
		interrupt_once(cpu);
		return;
	}
	interrupt_once(cpu);
	out->offset = 0;
	if (cpu->msr.ctl & CTL_TOPA) {
		out->index = (out->index + 1) % INDEX_LIMIT;
		load_entry(cpu);
	}
}

void output_write(struct cpu *cpu, const uint8_t *bytes, size_t size)
{
	struct output *out = &cpu->output;

	while (size && trigger_en(cpu) && !out->broken) {
		size_t part = MIN(size, out->size - out->offset);

		hold(out, bytes, part);
		cpu->counts[COUNT_BYTES] += part;
		out->offset += part;
		bytes += part;
		size -= part;
		if (out->offset == out->size)
			finish_region(cpu);
		else if (single_entry(cpu) && out->size - out->offset <= EARLY_PMI_BYTES)
			interrupt_once(cpu);
	}
	if (out->broken && size >= out->error_delay)
		cpu->msr.status |= STATUS_ERROR;
	else if (out->broken)
		out->error_delay -= size;
	if (out->held->len > out->held_limit)
		drain(cpu);
}

/* Only now do the output MSRs show the position. */
void output_stop(struct cpu *cpu)
{
	struct output *out = &cpu->output;

	drain(cpu);
	if (out->broken)
		cpu->msr.status |= STATUS_ERROR;
	cpu->msr.output_base = out->table;
	cpu->msr.output_mask = out->offset << 32 | out->index << 7;
}
