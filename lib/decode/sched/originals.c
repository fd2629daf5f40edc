// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * A block of a copy stands for one block of the original, or for none, and no step becomes two.
 * Our PTWRITEs become PTMOD_EVENT_REGISTER.
 *
 * While a thread looks a target up, the trace does not tell where the program is. An interruption
 * there is left out, as are the recorder's own stops. If the thread does not come back to the same
 * place, as after a signal, the recorder sends it through two PTWRITEs that give both addresses.
 */
#include <ptmod/instrument.h>

#include "decode/sched/originals.h"
#include "x86/insn.h"

#define GS_PREFIX 0x65

struct original_block {
	struct ptmod_block block; /* it may have no instructions */
	uint64_t last_ip; /* the original of the copy's last instruction */
	uint8_t last_flags; /* NOTE_* */
	uint8_t written; /* the register, for NOTE_WRITE */
};

/* Reads the original's bytes as they were when the copy was made. */
struct reader {
	struct image *image;
	const struct relocated_run *run;
	struct image_code code;
};

static size_t read_original(struct reader *reader, uint64_t ip, uint8_t *to, uint32_t *mapping)
{
	struct image_query query = { reader->run->tsc, .pid = reader->run->pid,
				     .tid = reader->run->pid };
	struct image_code *code = &reader->code;
	size_t size = 0;

	for (; size < INSN_MAX_LENGTH; size++, ip++) {
		if (!code->bytes || ip < code->first || ip > code->last) {
			struct image_context context;

			image_resolve(reader->image, &query, &context);
			if (image_code(reader->image, context.spaces[0], ip, query.tsc, code))
				break;
		}
		if (!size)
			*mapping = code->mapping;
		to[size] = code->bytes[ip - code->first];
	}
	return size;
}

struct draft {
	struct original_block result;
	uint8_t code[UINT8_MAX * INSN_MAX_LENGTH + INSN_READ_AHEAD];
	uint8_t lengths[UINT8_MAX];
};

static bool add_instruction(struct draft *draft, struct reader *reader, uint64_t ip)
{
	struct ptmod_block *block = &draft->result.block;
	uint8_t *code = draft->code + block->nr_bytes;
	uint32_t mapping = 0;
	size_t size = read_original(reader, ip, memset(code, 0, INSN_READ_AHEAD), &mapping);
	struct insn insn = insn_decode(code, 64);

	if (!block->nr_insns)
		*block = (struct ptmod_block){ .ip = ip, .mapping = mapping, .mode = 64 };
	if (insn_is_missing(insn.kind) || insn.length > size || ip != block->ip + block->nr_bytes ||
	    block->last_class != PTMOD_CLASS_OTHER)
		return false;
	draft->lengths[block->nr_insns++] = insn.length;
	block->nr_bytes += insn.length;
	block->last_class = insn_class(insn.kind);
	if (insn_is_direct(insn.kind) || insn.kind == INSN_COND)
		block->target = ip + insn.length + insn.displacement;
	else if (insn_needs_trace(insn.kind))
		block->flags = PTMOD_BLOCK_INDIRECT;
	return true;
}

static uint8_t register_of(const uint8_t *ptwrite, size_t size)
{
	if (*ptwrite == GS_PREFIX || size < 4)
		return __builtin_ctz(PTMOD_REGISTER_FS);
	return (ptwrite[size - 4] & 1) << 3 | (ptwrite[size - 1] & 7);
}

/* False if the notes or the original's bytes are missing. */
static bool draft_original(struct draft *draft, struct image *image, const struct ptmod_block *copy)
{
	struct original_block *result = &draft->result;
	struct reader reader = { .image = image };
	const struct copy_note *note = NULL;
	size_t offset = 0;

	for (size_t i = 0; i < copy->nr_insns; offset += copy->lengths[i++], note++) {
		const struct relocated_run *run = reader.run;
		uint64_t ip = copy->ip + offset;

		if (!run || note == run->notes + run->nr_notes) {
			run = image_relocated_run(image, copy->mapping, ip);
			note = run ? copy_note_at(run->notes, run->nr_notes, ip - run->address) :
				     NULL;
			reader = (struct reader){ .image = image, .run = run };
		}
		if (!note || note->size != copy->lengths[i])
			return false;
		result->last_ip = run->base + note->original;
		result->last_flags = note->flags;
		if (note->flags & NOTE_WRITE)
			result->written = register_of(copy->code + offset, note->size);
		if (note->flags & NOTE_RETIRES && !add_instruction(draft, &reader, result->last_ip))
			return false;
	}
	if (result->block.last_class == PTMOD_CLASS_COND)
		result->block.flags = copy->flags;
	return true;
}

/* *@found is NULL if the original is not known. */
static int find_original(struct originals *originals, struct image *image,
			 const struct ptmod_block *copy, const struct original_block **found)
{
	uint64_t key = copy->mapping | (uint64_t)copy->nr_bytes << 32 | (uint64_t)copy->flags << 48;
	uint64_t *slot = map_insert(&originals->blocks, copy->ip, key);
	struct original_block *block;
	struct draft draft;

	if (!slot)
		return -ENOMEM;
	*found = (const struct original_block *)(uintptr_t)*slot;
	if (likely(*found))
		return 0;
	draft.result = (struct original_block){ 0 };
	if (!draft_original(&draft, image, copy))
		return 0;
	block = pool_alloc(&originals->pool, sizeof(*block) + draft.result.block.nr_insns +
						     draft.result.block.nr_bytes + INSN_READ_AHEAD);
	if (!block)
		return -ENOMEM;
	*block = draft.result;
	block->block.lengths = memcpy(block + 1, draft.lengths, block->block.nr_insns);
	block->block.code = memcpy((uint8_t *)(block + 1) + block->block.nr_insns, draft.code,
				   block->block.nr_bytes);
	*slot = (uintptr_t)block;
	*found = block;
	return 0;
}

static int give_event(struct originals *originals, struct ptmod_step *step,
		      struct ptmod_event event)
{
	originals->event = event;
	step->event = &originals->event;
	step->blocks = NULL;
	step->nr_blocks = 0;
	return 1;
}

static int give_gap(struct originals *originals, struct original_thread *thread,
		    struct ptmod_step *step)
{
	struct ptmod_gap_total *total = &originals->no_code;

	thread->last = NULL;
	if (thread->lost)
		return 0;
	thread->lost = true;
	if (!total->count++) {
		total->first_tsc = step->tsc;
		total->first_stream = step->context->stream;
	}
	return give_event(originals, step,
			  (struct ptmod_event){ PTMOD_EVENT_GAP, .gap.cause = PTMOD_GAP_NO_CODE });
}

static int take_blocks(struct originals *originals, struct image *image,
		       struct original_thread *thread, struct ptmod_step *step)
{
	static const struct original_block injected = { .last_flags = NOTE_LOOKUP };
	uint64_t instructions = 0;
	size_t count = 0;

	if (vec_reserve(&originals->step_blocks, step->nr_blocks))
		return -ENOMEM;
	for (size_t i = 0; i < step->nr_blocks; i++) {
		const struct ptmod_block *block = step->blocks[i];

		thread->last = NULL;
		if (image_is_arena(image, block->mapping)) {
			if (find_original(originals, image, block, &thread->last))
				return -ENOMEM;
			if (!thread->last)
				return give_gap(originals, thread, step);
		} else if (block->last_class == PTMOD_CLASS_FAR_CALL && block->nr_insns == 1 &&
			   image_is_injected(image, step->context->pid, block->ip, step->tsc)) {
			thread->last = &injected;
		}
		block = thread->last ? &thread->last->block : block;
		originals->step_blocks.at[count] = block;
		count += !!block->nr_insns;
		instructions += block->nr_insns;
	}
	if (!count)
		return 0;
	thread->next_ip = originals->step_blocks.at[count - 1]->ip +
			  originals->step_blocks.at[count - 1]->nr_bytes;
	thread->enabled = true;
	thread->lost = false;
	originals->instructions += instructions;
	step->blocks = originals->step_blocks.at;
	step->nr_blocks = count;
	return 1;
}

static int give_enabled(struct originals *originals, struct original_thread *thread,
			struct ptmod_step *step, struct ptmod_event event)
{
	if (thread->enabled)
		return 0;
	thread->enabled = true;
	event.resumed = thread->left_at ? thread->left_at == event.ip : event.resumed;
	return give_event(originals, step, event);
}

static int give_disabled(struct originals *originals, struct original_thread *thread,
			 struct ptmod_step *step, struct ptmod_event event)
{
	if (!thread->enabled)
		return 0;
	thread->enabled = false;
	thread->left_at = event.ip;
	if (event.type == PTMOD_EVENT_DISABLED)
		thread->left_at = thread->next_ip;
	return give_event(originals, step, event);
}

static int take_ptwrite(struct originals *originals, struct original_thread *thread,
			struct ptmod_step *step)
{
	const struct original_block *last = thread->last;
	struct ptmod_event event = *step->event;

	event.ip = last->last_ip;
	if (last->last_flags & NOTE_WRITE) {
		event.type = PTMOD_EVENT_REGISTER;
		event.to = last->written;
	}
	if (last->last_flags & (NOTE_WRITE | NOTE_RETIRES))
		return give_event(originals, step, event);
	event = (struct ptmod_event){ PTMOD_EVENT_ENABLED, .offset = event.offset,
				      .ip = event.value };
	if (last->last_flags & NOTE_ENTERED)
		return give_enabled(originals, thread, step, event);
	event.type = PTMOD_EVENT_ASYNC_DISABLED;
	return last->last_flags & NOTE_LEFT ? give_disabled(originals, thread, step, event) : 0;
}

/* Makes *@ip the program's. Returns false, and makes it 0, if there is no such address. */
static bool to_original(struct image *image, const struct ptmod_step *step, uint64_t *ip)
{
	const struct ptmod_context *who = step->context;
	struct image_query query = { step->tsc, .stream = who->stream, .pid = who->pid,
				     .tid = who->tid };
	const struct relocated_run *run;
	const struct copy_note *note;
	struct image_context context;
	struct image_code code;

	if (!*ip)
		return true;
	image_resolve(image, &query, &context);
	image_code(image, context.spaces[is_kernel_address(*ip)], *ip, step->tsc, &code);
	if (!image_is_arena(image, code.mapping)) {
		if (!image_is_injected(image, who->pid, *ip, step->tsc))
			return true;
		*ip = 0;
		return false;
	}
	run = image_relocated_run(image, code.mapping, *ip);
	note = run ? copy_note_at(run->notes, run->nr_notes, *ip - run->address) : NULL;
	*ip = note && !(note->flags & NOTE_LOOKUP) ? run->base + note->original : 0;
	return *ip;
}

static int take_event(struct originals *originals, struct image *image,
		      struct original_thread *thread, struct ptmod_step *step)
{
	struct ptmod_event event = *step->event;
	bool known;

	if (event.type == PTMOD_EVENT_PTWRITE && thread->last)
		return take_ptwrite(originals, thread, step);
	known = to_original(image, step, &event.ip);
	switch (event.type) {
	case PTMOD_EVENT_ENABLED:
		return known ? give_enabled(originals, thread, step, event) : 0;
	case PTMOD_EVENT_DISABLED:
		known = !thread->last || !(thread->last->last_flags & NOTE_LOOKUP);
		fallthrough;
	case PTMOD_EVENT_ASYNC_DISABLED:
		return known ? give_disabled(originals, thread, step, event) : 0;
	case PTMOD_EVENT_GAP:
		*thread = (struct original_thread){ 0 };
		if (image_is_arena(image, event.gap.mapping))
			event.gap.mapping = 0;
		break;
	default:
		to_original(image, step, &event.to);
	}
	return give_event(originals, step, event);
}

static struct original_thread *find_thread(struct originals *originals, int32_t tid)
{
	uint64_t *index;

	if (likely(originals->latest && originals->latest_tid == tid))
		return originals->latest;
	index = map_insert(&originals->thread_index, tid, 0);
	if (index && !*index)
		*index = originals->threads.len + 1;
	originals->latest_tid = tid;
	originals->latest = index ? vec_slot(&originals->threads, *index - 1) : NULL;
	return originals->latest;
}

int originals_step(struct originals *originals, struct image *image, struct ptmod_step *step)
{
	struct original_thread *thread = find_thread(originals, step->context->tid);

	if (!thread)
		return -ENOMEM;
	return step->event ? take_event(originals, image, thread, step) :
			     take_blocks(originals, image, thread, step);
}

void originals_total(const struct originals *originals, const struct image *image,
		     struct ptmod_totals *totals)
{
	struct ptmod_gap_total *no_code = &totals->by_cause[PTMOD_GAP_NO_CODE];

	totals->instructions = originals->instructions;
	totals->gaps += originals->no_code.count;
	if (no_code->count)
		no_code->count += originals->no_code.count;
	else
		*no_code = originals->no_code;
	for (struct ptmod_gap_total *gaps = totals->by_cause;
	     gaps < totals->by_cause + PTMOD_GAP_CAUSES_MAX; gaps++) {
		if (image_is_arena(image, gaps->first_mapping)) {
			gaps->first_mapping = 0;
			gaps->first_ip = 0;
		}
	}
}

void originals_restart(struct originals *originals)
{
	map_free(&originals->thread_index);
	originals->threads.len = 0;
	originals->latest = NULL;
	originals->instructions = 0;
	originals->no_code = (struct ptmod_gap_total){ 0 };
}

void originals_free(struct originals *originals)
{
	map_free(&originals->blocks);
	map_free(&originals->thread_index);
	pool_free(&originals->pool);
	vec_free(&originals->threads);
	vec_free(&originals->step_blocks);
}

int originals_refuse(const struct image *image, const char *what, struct ptmod_error *err)
{
	if (!image_is_relocated(image))
		return 0;
	return error_set(
		err, -ENOTSUP,
		"%s cannot be had from a recording made with --mem, whose packets are those of copies of the code; record without it",
		what);
}
