// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The program sees only original addresses: a call pushes the original return address and jumps,
 * and a return looks its target up, as runtime.h describes. So unwinders, longjmp() and switches of
 * stacks need no help.
 *
 * Each instruction gets a note, from which the program's state can be told wherever a signal comes.
 * One instruction of a copy makes all of the original's changes, and it is the last that can fault.
 */
#include "capture/relocate/encode.h"
#include "x86/insn.h"

/* Beside its PTWRITEs, no item needs more than this. */
#define ITEM_BYTES 160
#define ITEM_SLOTS 2

#define LE32(value)                                                          \
	(uint8_t)(value), (uint8_t)((value) >> 8), (uint8_t)((value) >> 16), \
		(uint8_t)((value) >> 24)
#define LE64(value) LE32((uint64_t)(value)), LE32((uint64_t)(value) >> 32)

/* An operand in the thread's area. */
#define GS 0x65
#define REX_W 0x48
#define ABSOLUTE(reg, address) ((reg) << 3 | 4), 0x25, LE32(address)
#define RAX 0
#define RCX 1

enum reference_kind {
	TO_ITEM,
	TO_CONSTANT, /* that is to follow the code */
};

/* A displacement that ends an instruction, and is not known yet. */
struct reference {
	size_t end; /* in the arena's code */
	uint64_t to;
	enum reference_kind kind;
};

struct encoder {
	struct code_arena *arena;
	struct fragment *fragment;
	VEC(struct reference) references;
	VEC(uint64_t) unlinked; /* the targets of new slots */
	size_t first_note;
	bool failed;
};

/* Appends an instruction before which the program is at @ip. */
static void put_bytes(struct encoder *encoder, uint64_t ip, uint8_t flags, const uint8_t *bytes,
		      size_t size)
{
	struct code_arena *arena = encoder->arena;
	struct note_run run = { code_arena_top(arena), arena->notes.len };
	struct copy_note note = { flags & NOTE_LOOKUP ? 0 : (int32_t)(ip - arena->module.start),
				  size, flags };

	if (!((run.first - encoder->first_note) % RELOCATED_MAX_NOTES))
		encoder->failed |= !!vec_push(&arena->runs, run);
	encoder->failed |= !!vec_push(&arena->notes, note);
	memcpy(arena->code.at + arena->code.len, bytes, size);
	arena->code.len += size;
}

#define put(encoder, ip, flags, ...)                                    \
	put_bytes(encoder, ip, flags, (const uint8_t[]){ __VA_ARGS__ }, \
		  sizeof((const uint8_t[]){ __VA_ARGS__ }))

/* Sets the displacement that lies @back bytes before the @end of its instruction. */
static void aim_at(struct code_arena *arena, size_t end, size_t back, uint64_t address)
{
	uint32_t displacement = address - (arena->start + end);

	memcpy(arena->code.at + end - back, &displacement, sizeof(displacement));
}

static void aim(struct encoder *encoder, uint64_t address)
{
	aim_at(encoder->arena, encoder->arena->code.len, 4, address);
}

static void aim_later(struct encoder *encoder, enum reference_kind kind, uint64_t to)
{
	struct reference reference = { encoder->arena->code.len, to, kind };

	encoder->failed |= !!vec_push(&encoder->references, reference);
}

static void remember(struct encoder *encoder, struct map *map, uint64_t ip, uint64_t value)
{
	uint64_t *place = map_insert(map, ip, 0);

	if (place)
		*place = value;
	encoder->failed |= !place;
}

static uint64_t new_slot(struct code_arena *arena)
{
	arena->next_slot += 8;
	return arena->next_slot - 8;
}

static void put_writes(struct encoder *encoder, uint64_t ip, uint32_t registers)
{
	uint8_t code[PTMOD_INSTRUMENT_CODE_MAX];
	uint32_t general = registers & ~PTMOD_REGISTER_FS;
	size_t size = general ? ptmod_instrument_code(general, code) : 0;

	for (size_t each = size ? size / __builtin_popcount(general) : 0, at = 0; at < size;
	     at += each)
		put_bytes(encoder, ip, NOTE_WRITE, code + at, each);
	if (registers & PTMOD_REGISTER_FS)
		put(encoder, ip, NOTE_WRITE, GS, 0xf3, REX_W, 0x0f, 0xae,
		    ABSOLUTE(4, AREA_FS_BASE));
}

static void put_save(struct encoder *encoder, uint64_t ip)
{
	put(encoder, ip, 0, GS, REX_W, 0x89, ABSOLUTE(RAX, AREA_RAX));
	put(encoder, ip, 0, GS, REX_W, 0x89, ABSOLUTE(RCX, AREA_RCX));
}

static void put_lookup(struct encoder *encoder)
{
	/* movzwl %ax, %ecx; jmp *table(, %rcx, 8) */
	put(encoder, 0, NOTE_LOOKUP | NOTE_SAVED, 0x0f, 0xb7, 0xc8);
	put(encoder, 0, NOTE_LOOKUP | NOTE_SAVED, 0xff, 0x24, 0xcd, LE32(RUNTIME_TABLE));
}

static void put_save_with_target(struct encoder *encoder, uint64_t ip)
{
	put_save(encoder, ip);
	put(encoder, ip, 0, REX_W, 0xb8, LE64(ip)); /* movabs $ip, %rax */
}

static void put_leave(struct encoder *encoder, uint64_t ip)
{
	put_save_with_target(encoder, ip);
	put(encoder, 0, NOTE_LOOKUP | NOTE_SAVED, 0xff, ABSOLUTE(4, RUNTIME_LEAVE_CELL));
}

static void add_link(struct encoder *encoder, uint64_t slot, uint64_t address)
{
	encoder->failed |= !!vec_push(&encoder->arena->links, (struct store){ slot, address });
}

/* JRCXZ is the one comparison that leaves the flags alone. */
static void put_landing(struct encoder *encoder, uint64_t ip)
{
	const uint8_t flags = NOTE_LOOKUP | NOTE_SAVED;
	struct code_arena *arena = encoder->arena;
	struct landing landing = { ip, code_arena_top(arena), new_slot(arena) };
	const uint64_t *slot = map_find(&arena->link_slots, ip, 0);

	if (ip <= INT32_MAX) {
		put(encoder, 0, flags, REX_W, 0x8d, 0x88, LE32(-ip)); /* lea -ip(%rax), %rcx */
	} else {
		put(encoder, 0, flags, REX_W, 0xb9, LE64(-ip)); /* movabs $-ip, %rcx */
		put(encoder, 0, flags, REX_W, 0x8d, 0x0c, 0x08); /* lea (%rax, %rcx), %rcx */
	}
	put(encoder, 0, flags, 0xe3, 6); /* jrcxz over the next */
	put(encoder, 0, flags, 0xff, 0x25, LE32(0)); /* jmp *chain(%rip) */
	aim(encoder, landing.chain);
	put(encoder, ip, NOTE_SAVED, GS, REX_W, 0x8b, ABSOLUTE(RCX, AREA_RCX));
	put(encoder, ip, NOTE_SAVED, GS, REX_W, 0x8b, ABSOLUTE(RAX, AREA_RAX));

	encoder->failed |= !!vec_push(&arena->landings, landing);
	remember(encoder, &arena->entries, ip, code_arena_top(arena));
	if (slot)
		add_link(encoder, *slot, code_arena_top(arena));
}

/* A copy of @ip that needs no register written but those in @written, or 0. */
static uint64_t copy_of(const struct code_arena *arena, uint64_t ip, uint32_t written)
{
	const uint64_t *site = map_find(&arena->sites, ip, 0);
	const uint64_t *entry = map_find(&arena->entries, ip, 0);

	if (site && !(*site >> 32 & ~written))
		return arena->start + (uint32_t)*site;
	return entry ? *entry : 0;
}

/* A jump to the copy of @target, or through a slot that will lead there. */
static void put_link(struct encoder *encoder, uint64_t ip, uint8_t flags, uint64_t target,
		     uint32_t written)
{
	struct code_arena *arena = encoder->arena;
	uint64_t copy = copy_of(arena, target, written);
	const uint64_t *known = map_find(&arena->link_slots, target, 0);
	uint64_t slot = known ? *known : 0;

	if (copy) {
		put(encoder, ip, flags, 0xe9, LE32(0));
		aim(encoder, copy);
		return;
	}
	if (!slot) {
		slot = new_slot(arena);
		remember(encoder, &arena->link_slots, target, slot);
		encoder->failed |= !!vec_push(&encoder->unlinked, target);
	}
	put(encoder, ip, flags, 0xff, 0x25, LE32(0));
	aim(encoder, slot);
}

static bool is_bare_exit(const struct fragment *fragment, uint32_t index)
{
	return fragment->items.at[index].kind == ITEM_EXIT && !fragment->units[index].before;
}

/* The plan has seen to it that an exit's target finds what it assumes. */
static void put_jump(struct encoder *encoder, uint64_t ip, uint8_t flags, uint32_t to)
{
	if (is_bare_exit(encoder->fragment, to)) {
		put_link(encoder, ip, flags, encoder->fragment->items.at[to].ip, UINT32_MAX);
		return;
	}
	put(encoder, ip, flags, 0xe9, LE32(0));
	aim_later(encoder, TO_ITEM, to);
}

static void put_push(struct encoder *encoder, const struct item *item, uint8_t flags)
{
	uint64_t next = item->ip + item->length;

	if (next <= INT32_MAX) {
		put(encoder, item->ip, flags | NOTE_RETIRES, 0x68, LE32(next));
		return;
	}
	put(encoder, item->ip, flags | NOTE_RETIRES, 0xff, 0x35, LE32(0)); /* push next(%rip) */
	aim_later(encoder, TO_CONSTANT, next);
}

/* A MOV of the branch's operand to RAX. */
static void put_load_target(struct encoder *encoder, const struct item *item, const uint8_t *bytes,
			    uint8_t flags)
{
	uint8_t code[2 * INSN_MAX_LENGTH], *end = code;

	if (item->has_fs)
		*end++ = 0x64;
	if (item->short_address)
		*end++ = 0x67;
	*end++ = REX_W | item->rex;
	*end++ = 0x8b;
	*end++ = bytes[item->modrm_at] & 0xc7;
	end = mempcpy(end, bytes + item->modrm_at + 1, item->length - item->modrm_at - 1);
	put_bytes(encoder, item->ip, flags, code, end - code);
	if (item->relative_at)
		aim(encoder, item->target);
}

static void put_return(struct encoder *encoder, const struct item *item)
{
	put_save(encoder, item->ip);
	if (!item->target) {
		put(encoder, item->ip, NOTE_RETIRES, 0x58); /* pop %rax */
	} else {
		/* mov (%rsp), %rax; lea 8+n(%rsp), %rsp */
		put(encoder, item->ip, 0, REX_W, 0x8b, 0x04, 0x24);
		put(encoder, item->ip, NOTE_RETIRES | NOTE_SAVED, REX_W, 0x8d, 0xa4, 0x24,
		    LE32(item->target + 8));
	}
	put_lookup(encoder);
}

/* SYSCALL overwrites RCX, so that is free. */
static void put_syscall(struct encoder *encoder, const struct item *item)
{
	struct code_arena *arena = encoder->arena;
	uint64_t next = item->ip + item->length;
	size_t skipped;

	/* movzwl %ax, %ecx; movzbl syscalls(%rcx), %ecx; jrcxz over the way out */
	put(encoder, item->ip, 0, 0x0f, 0xb7, 0xc8);
	put(encoder, item->ip, 0, 0x0f, 0xb6, 0x89, LE32(RUNTIME_SYSCALLS));
	put(encoder, item->ip, 0, 0xe3, 0);
	skipped = arena->code.len;
	put_leave(encoder, item->ip);
	arena->code.at[skipped - 1] = arena->code.len - skipped;
	put(encoder, item->ip, NOTE_RETIRES, 0x0f, 0x05);
	put(encoder, next, NOTE_AFTER_SYSCALL, REX_W, 0xb9, LE64(next)); /* movabs $next, %rcx */
}

static void put_short_cond(struct encoder *encoder, const struct item *item, uint32_t to)
{
	/* Taken, it skips a short jump over a long one. */
	if (item->short_address)
		put(encoder, item->ip, NOTE_RETIRES, 0x67, item->opcode, 2);
	else
		put(encoder, item->ip, NOTE_RETIRES, item->opcode, 2);
	put(encoder, item->ip + item->length, 0, 0xeb, 5);
	put(encoder, item->target, 0, 0xe9, LE32(0));
	aim_later(encoder, TO_ITEM, to);
}

static void put_item(struct encoder *encoder, const struct item *item,
		     const struct ptmod_unit *unit)
{
	struct code_arena *arena = encoder->arena;

	switch (item->kind) {
	case ITEM_PLAIN:
		put_bytes(encoder, item->ip, NOTE_RETIRES, unit->code, item->length);
		if (item->relative_at)
			aim_at(arena, arena->code.len, item->length - item->relative_at,
			       item->target);
		break;
	case ITEM_COND:
		put(encoder, item->ip, NOTE_RETIRES, 0x0f, 0x80 | (item->opcode & 15), LE32(0));
		aim_later(encoder, TO_ITEM, unit->target);
		break;
	case ITEM_SHORT_COND:
		put_short_cond(encoder, item, unit->target);
		break;
	case ITEM_JUMP:
		put_jump(encoder, item->ip, NOTE_RETIRES, unit->target);
		break;
	case ITEM_CALL:
		put_push(encoder, item, 0);
		put_link(encoder, item->target, 0, item->target, 0);
		break;
	case ITEM_INDIRECT_JUMP:
		put_save(encoder, item->ip);
		put_load_target(encoder, item, unit->code, NOTE_RETIRES);
		put_lookup(encoder);
		break;
	case ITEM_INDIRECT_CALL:
		put_save(encoder, item->ip);
		put_load_target(encoder, item, unit->code, 0);
		put_push(encoder, item, NOTE_SAVED);
		put_lookup(encoder);
		break;
	case ITEM_RETURN:
		put_return(encoder, item);
		break;
	case ITEM_SYSCALL:
		put_syscall(encoder, item);
		break;
	case ITEM_AS_IT_IS:
		put_leave(encoder, item->ip);
		break;
	case ITEM_ENTRY:
		put_landing(encoder, item->ip);
		break;
	default:
		put_link(encoder, item->ip, 0, item->ip, UINT32_MAX);
	}
}

/* A landing for code that has no copy would lead back to itself. */
static bool put_return_site(struct encoder *encoder, uint32_t index)
{
	const struct item *site = &encoder->fragment->items.at[index];
	const struct code_arena *arena = encoder->arena;

	if (map_find(&arena->entries, site->ip, 0) ||
	    (site->kind == ITEM_EXIT && !map_find(&arena->sites, site->ip, 0)))
		return false;
	put_landing(encoder, site->ip);
	return true;
}

static void put_items(struct encoder *encoder)
{
	struct fragment *fragment = encoder->fragment;

	for (uint32_t i = 0; i < fragment->items.len; i++) {
		const struct ptmod_unit *unit = &fragment->units[i];
		struct item *item = &fragment->items.at[i];
		uint64_t next = item->ip + item->length;

		item->copy = code_arena_top(encoder->arena);
		put_writes(encoder, item->ip, unit->before);
		put_item(encoder, item, unit);
		if (unit->next == PTMOD_UNIT_NONE ||
		    ((item->kind == ITEM_CALL || item->kind == ITEM_INDIRECT_CALL) &&
		     !put_return_site(encoder, unit->next)))
			continue;
		put_writes(encoder, next, unit->after);
		if (unit->next != i + 1)
			put_jump(encoder, next, 0, unit->next);
	}
}

static void put_tail(struct encoder *encoder)
{
	const struct fragment *fragment = encoder->fragment;
	struct code_arena *arena = encoder->arena;

	/* Until it is linked, a slot leads to a lookup. */
	vec_for_each(target, &encoder->unlinked) {
		if (map_find(&arena->entries, *target, 0))
			continue;
		add_link(encoder, *map_find(&arena->link_slots, *target, 0), code_arena_top(arena));
		put_save_with_target(encoder, *target);
		put_lookup(encoder);
	}
	vec_for_each(reference, &encoder->references) {
		uint64_t address = code_arena_top(arena);

		if (reference->kind == TO_CONSTANT) {
			put(encoder, 0, NOTE_LOOKUP, LE64(reference->to));
		} else {
			const struct item *item = &fragment->items.at[reference->to];

			address = is_bare_exit(fragment, reference->to) ?
					  copy_of(arena, item->ip, UINT32_MAX) :
					  0;
			address = address ?: item->copy;
		}
		aim_at(arena, reference->end, 4, address);
	}
}

int fragment_encode(struct fragment *fragment, struct code_arena *arena)
{
	struct encoder encoder = { arena, fragment, .first_note = arena->notes.len };
	size_t count = fragment->items.len, most = count * ITEM_BYTES;

	for (size_t i = 0; i < count; i++)
		most += INSN_MAX_LENGTH * (__builtin_popcount(fragment->units[i].before) +
					   __builtin_popcount(fragment->units[i].after));
	if (most > arena->slots - code_arena_top(arena) ||
	    count * ITEM_SLOTS * 8 > arena->end - arena->next_slot)
		return -ENOSPC;
	if (vec_reserve(&arena->code, most))
		return -ENOMEM;
	put_items(&encoder);
	if (!encoder.failed)
		put_tail(&encoder);
	for (size_t i = 0; i < count; i++) {
		const struct item *item = &fragment->items.at[i];

		if (item->kind < ITEM_ENTRY)
			remember(&encoder, &arena->sites, item->ip,
				 (uint64_t)fragment->assumed[i] << 32 |
					 (item->copy - arena->start));
	}
	vec_free(&encoder.references);
	vec_free(&encoder.unlinked);
	return encoder.failed ? -ENOMEM : 0;
}
