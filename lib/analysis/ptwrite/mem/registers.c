// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Runs a block's operations on a thread's registers. A value means something only while its bit in
 * @known is set. A result is known only if all its inputs are, so an address is exact or is
 * reported as unknown.
 */
#include "analysis/ptwrite/mem/registers.h"

static inline void put(struct reference_sink *sink, struct ptmod_reference reference)
{
	sink->totals.writes += reference.flags;
	sink->totals.reads += !reference.flags;
	*sink->next++ = reference;
}

static void put_unknown(struct reference_sink *sink, struct ptmod_reference reference)
{
	sink->totals.unknown++;
	if (!sink->keep_unknown)
		return;
	reference.address = 0;
	reference.size = 0;
	reference.flags |= PTMOD_REFERENCE_UNKNOWN;
	*sink->next++ = reference;
}

static inline bool is_known(enum mem_direction direction)
{
	return direction == MEM_UP || direction == MEM_DOWN;
}

/* All passes of a string instruction make one reference. */
static void put_repeated(struct reference_sink *sink, struct ptmod_reference first, uint64_t count,
			 enum mem_direction direction)
{
	if (!count)
		return;
	if (count > 1 && !is_known(direction)) {
		put_unknown(sink, first);
		return;
	}
	if (direction == MEM_DOWN)
		first.address -= (count - 1) * first.size;
	first.size *= count;
	put(sink, first);
}

static void give_up_scan(struct scan *scan, struct reference_sink *sink)
{
	for (unsigned int i = 0; i < scan->len; i++)
		put_unknown(sink, scan->references[i]);
	scan->len = 0;
}

static inline uint64_t sum(const uint64_t *values, const struct mem_op *op)
{
	return values[op->a] + (values[op->b] << op->shift) + op->imm;
}

static inline uint64_t cut(uint64_t value, const struct mem_op *op)
{
	return op->narrow ? (uint32_t)value : value;
}

static inline void access(struct registers *registers, const struct mem_op *op,
			  struct ptmod_reference reference, struct reference_sink *sink)
{
	const uint64_t *values = registers->values;
	struct scan *scan = &registers->scan;

	if (op->needs & ~registers->known) {
		put_unknown(sink, reference);
	} else if (likely(op->code == MEM_ACCESS)) {
		reference.address = cut(sum(values, op), op) + values[op->to];
		put(sink, reference);
	} else if (op->code == MEM_ACCESS_REPEATED) {
		reference.address = values[op->a] + values[op->to];
		put_repeated(sink, reference, values[MEM_RCX], registers->direction);
	} else {
		if (scan->next_ip != op->imm || scan->len == ARRAY_SIZE(scan->references))
			give_up_scan(scan, sink);
		reference.address = values[op->a] + values[op->to];
		scan->references[scan->len++] = reference;
		scan->count = values[MEM_RCX];
		scan->next_ip = op->imm;
	}
}

static inline uint64_t result(const struct registers *registers, const struct mem_op *op)
{
	uint64_t a = registers->values[op->a], y = registers->values[op->b] + op->imm;

	if (likely(op->code == MEM_SUM))
		return sum(registers->values, op);
	switch (op->code) {
	case MEM_SUBTRACT:
		return a - y;
	case MEM_MULTIPLY:
		return a * y;
	case MEM_AND:
		return a & y;
	case MEM_OR:
		return a | y;
	case MEM_XOR:
		return a ^ y;
	case MEM_EXTRACT:
		return a << op->shift >> op->imm;
	case MEM_EXTRACT_SIGNED:
		return (int64_t)(a << op->shift) >> op->imm;
	default:
		return registers->direction == MEM_DOWN ? a - y * op->size : a + y * op->size;
	}
}

/* Whether the block is the PTWRITE that tells how far the scan went. */
static bool ends_scan(const struct script *script, const struct scan *scan)
{
	return script->ip == scan->next_ip && script->nr_ops == 1 && !script->ops->offset &&
	       script->ops->code == MEM_LEARN && script->ops->to == MEM_RCX;
}

void registers_run(struct registers *registers, const struct script *script, uint32_t mapping,
		   struct reference_sink *sink)
{
	registers->learning = 0;
	registers->mapping = mapping;
	if (unlikely(registers->scan.len) && !ends_scan(script, &registers->scan))
		give_up_scan(&registers->scan, sink);
	for (const struct mem_op *op = script->ops; op < script->ops + script->nr_ops; op++) {
		struct ptmod_reference reference = {
			.ip = script->ip + op->offset,
			.size = op->size,
			.mapping = mapping,
			.flags = op->write ? PTMOD_REFERENCE_WRITE : 0,
		};

		if (op->code >= MEM_SUM) {
			uint32_t known = !(op->needs & ~registers->known);

			known &= op->code != MEM_ADVANCE || is_known(registers->direction);
			/* Computed even from unknown inputs, as that needs no branch. */
			registers->values[op->to] = cut(result(registers, op), op);
			registers->known = (registers->known & ~MEM_BIT(op->to)) | known << op->to;
		} else if (op->code <= MEM_ACCESS_SCAN) {
			access(registers, op, reference, sink);
		} else if (op->code == MEM_FORGET) {
			registers->known &= ~op->imm;
		} else if (op->code == MEM_LEARN) {
			registers->learning = MEM_BIT(op->to);
		} else if (op->code == MEM_DIRECTION) {
			registers->direction = op->imm;
		} else {
			sink->totals.unsupported++;
			put_unknown(sink, reference);
		}
	}
}

void registers_set(struct registers *registers, unsigned int reg, const struct ptmod_event *event,
		   struct reference_sink *sink)
{
	struct scan *scan = &registers->scan;

	registers->values[reg] = event->value;
	registers->known |= MEM_BIT(reg);
	sink->totals.registers++;
	if (likely(!scan->len) || reg != MEM_RCX || event->ip != scan->next_ip)
		return;
	for (unsigned int i = 0; i < scan->len; i++)
		put_repeated(sink, scan->references[i], scan->count - event->value,
			     registers->direction);
	scan->len = 0;
}

void registers_learn(struct registers *registers, const struct ptmod_event *ptwrite,
		     struct reference_sink *sink)
{
	uint32_t bit = ptwrite->width == 8 ? registers->learning : 0;

	registers->learning = 0;
	if (!bit)
		return;
	registers_set(registers, __builtin_ctz(bit), ptwrite, sink);
	/* It was read from %fs:0, which is where it points. */
	if (bit == MEM_BIT(MEM_FS))
		put(sink, (struct ptmod_reference){ ptwrite->ip, ptwrite->value, 8,
						    registers->mapping, 0 });
}

void registers_reset(struct registers *registers, struct reference_sink *sink)
{
	give_up_scan(&registers->scan, sink);
	registers->known = 0;
	registers->learning = 0;
	registers->direction = MEM_UP_AT_CALL;
}
