// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The items are the entry, the instructions in their original order, and then the exits. */
#include "capture/relocate/fragment.h"
#include "x86/disassemble.h"

#define MAX_INSTRUCTIONS 2048
#define MAX_JUMP 0x4000 /* a longer one is mostly a tail call, or leads to code that is cold */
#define REACH 0x7fff0000ll /* of a 32-bit displacement, less a margin */

struct search {
	struct fragment *fragment;
	struct code_arena *arena;
	struct effect_cache *effects;
	int memory_fd;
	VEC(uint64_t) ahead;
	struct map index; /* of the item at each address */
};

static bool is_within(uint64_t one, uint64_t other, int64_t distance)
{
	return one - other + distance <= 2 * (uint64_t)distance;
}

/* GS is ours while a copy runs, and the thread's area must keep the base of FS. */
static bool uses_segments(const ZydisDecodedInstruction *insn)
{
	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_RDGSBASE:
	case ZYDIS_MNEMONIC_WRGSBASE:
	case ZYDIS_MNEMONIC_WRFSBASE:
	case ZYDIS_MNEMONIC_LFS:
	case ZYDIS_MNEMONIC_LGS:
		return true;
	case ZYDIS_MNEMONIC_MOV:
		return insn->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && insn->opcode == 0x8e;
	case ZYDIS_MNEMONIC_POP:
		return insn->opcode_map == ZYDIS_OPCODE_MAP_0F;
	default:
		return false;
	}
}

static enum item_kind branch_kind(const ZydisDecodedInstruction *insn)
{
	bool direct = insn->raw.imm[0].is_relative;

	/* Intel and AMD differ on what this prefix does to a branch, unless REX.W overrides it. */
	if (insn->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE && !insn->raw.rex.W)
		return ITEM_AS_IT_IS;
	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_JMP:
		return direct ? ITEM_JUMP : ITEM_INDIRECT_JUMP;
	case ZYDIS_MNEMONIC_CALL:
		return direct ? ITEM_CALL : ITEM_INDIRECT_CALL;
	case ZYDIS_MNEMONIC_RET:
		return ITEM_RETURN;
	default:
		return insn->opcode >= 0xe0 ? ITEM_SHORT_COND : ITEM_COND;
	}
}

static enum item_kind kind_of(const ZydisDecodedInstruction *insn)
{
	if (insn->attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS || uses_segments(insn) ||
	    insn->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
	    insn->mnemonic == ZYDIS_MNEMONIC_XBEGIN || insn->meta.category == ZYDIS_CATEGORY_SGX ||
	    insn->meta.category == ZYDIS_CATEGORY_UINTR)
		return ITEM_AS_IT_IS;
	if (insn->mnemonic == ZYDIS_MNEMONIC_SYSCALL)
		return ITEM_SYSCALL;
	if (insn->mnemonic == ZYDIS_MNEMONIC_INT3)
		return ITEM_PLAIN;
	if (insn->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
		return branch_kind(insn);
	switch (insn->meta.category) {
	case ZYDIS_CATEGORY_INTERRUPT:
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_SYSRET:
	case ZYDIS_CATEGORY_RET:
		return ITEM_AS_IT_IS;
	default:
		return insn->raw.imm[0].is_relative ? ITEM_AS_IT_IS : ITEM_PLAIN;
	}
}

static struct item decode(struct search *search, uint64_t ip)
{
	const struct code_arena *arena = search->arena;
	struct item item = { .ip = ip, .kind = ITEM_AS_IT_IS };
	ZydisDecodedInstruction insn;
	const uint8_t *bytes;
	size_t size = code_arena_text(search->arena, search->memory_fd, ip, &bytes);

	if (!disassemble(bytes, size, 64, &insn, NULL))
		return item;
	item.kind = kind_of(&insn);
	item.length = insn.length;
	item.opcode = insn.opcode;
	item.modrm_at = insn.raw.modrm.offset;
	item.rex = insn.raw.rex.X << 1 | insn.raw.rex.B;
	item.has_fs = insn.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS;
	item.short_address = insn.address_width == 32;
	item.stops = insn.mnemonic == ZYDIS_MNEMONIC_INT3 || insn.mnemonic == ZYDIS_MNEMONIC_HLT;
	if (item.modrm_at && !insn.raw.modrm.mod && insn.raw.modrm.rm == 5 && insn.raw.disp.size) {
		item.relative_at = insn.raw.disp.offset;
		item.target = ip + insn.length + insn.raw.disp.value;
		if (!is_within(item.target, arena->start, REACH) ||
		    !is_within(item.target, arena->slots, REACH))
			item.kind = ITEM_AS_IT_IS;
	} else if (insn.raw.imm[0].is_relative) {
		item.target = ip + insn.length + insn.raw.imm[0].value.s;
		if (!is_within(item.target, arena->module.start, REACH))
			item.kind = ITEM_AS_IT_IS;
	} else if (item.kind == ITEM_RETURN) {
		item.target = insn.raw.imm[0].value.u & 0xffff;
	}
	/* A signal handler may step over this, but the compiler puts nothing there. */
	item.stops |= insn.mnemonic == ZYDIS_MNEMONIC_UD2;
	return item;
}

static bool goes_on(const struct item *item)
{
	return item->kind != ITEM_JUMP && item->kind != ITEM_INDIRECT_JUMP &&
	       item->kind != ITEM_RETURN && item->kind != ITEM_AS_IT_IS && item->kind != ITEM_EXIT;
}

static bool jumps(const struct item *item)
{
	return item->kind == ITEM_COND || item->kind == ITEM_SHORT_COND || item->kind == ITEM_JUMP;
}

static bool is_new(const struct search *search, uint64_t ip)
{
	const struct code_arena *arena = search->arena;

	return ip >= arena->module.start && ip < arena->module.end &&
	       !map_find(&search->index, ip, 0) && !map_find(&arena->sites, ip, 0);
}

static int add_item(struct search *search, struct item item)
{
	uint64_t *index = map_insert(&search->index, item.ip, 0);

	if (!index)
		return -ENOMEM;
	*index = search->fragment->items.len;
	return vec_push(&search->fragment->items, item);
}

/* Breadth first, so that what the limit leaves out is far from the entry. */
static int find_instructions(struct search *search)
{
	for (size_t i = 0; i < search->ahead.len; i++) {
		uint64_t ip = search->ahead.at[i];

		while (search->fragment->items.len < MAX_INSTRUCTIONS && is_new(search, ip)) {
			struct item item = decode(search, ip);

			if (add_item(search, item) ||
			    (jumps(&item) && is_within(item.target, ip, MAX_JUMP) &&
			     vec_push(&search->ahead, item.target)))
				return -ENOMEM;
			if (!goes_on(&item) || item.stops)
				break;
			ip += item.length;
		}
	}
	return 0;
}

static int by_address(const void *one, const void *other)
{
	const struct item *a = one, *b = other;

	return (b->kind == ITEM_ENTRY) - (a->kind == ITEM_ENTRY) ?: compare_u64(a->ip, b->ip);
}

static int need_item(struct search *search, uint64_t ip)
{
	if (map_find(&search->index, ip, 0))
		return 0;
	return add_item(search, (struct item){ .ip = ip, .kind = ITEM_EXIT });
}

static int sort_and_add_exits(struct search *search)
{
	struct fragment *fragment = search->fragment;
	size_t count = fragment->items.len;

	vec_sort(&fragment->items, by_address);
	for (size_t i = 1; i < count; i++)
		*map_find(&search->index, fragment->items.at[i].ip, 0) = i;
	for (size_t i = 0; i < count; i++) {
		struct item item = fragment->items.at[i];

		if ((goes_on(&item) && need_item(search, item.ip + item.length)) ||
		    (jumps(&item) && need_item(search, item.target)))
			return -ENOMEM;
	}
	return 0;
}

static const uint8_t blank_branches[][5] = {
	[ITEM_COND] = { 0x70 },
	[ITEM_JUMP] = { 0xeb },
	[ITEM_CALL] = { 0xe8 },
};

static struct ptmod_unit unit_of(const struct search *search, const struct item *item)
{
	const struct code_arena *arena = search->arena;
	struct ptmod_unit unit = { .next = PTMOD_UNIT_NONE, .target = PTMOD_UNIT_NONE };
	const uint64_t *site =
		item->kind == ITEM_EXIT ? map_find(&arena->sites, item->ip, 0) : NULL;

	if (item->kind < ITEM_AS_IT_IS) {
		unit.code = arena->text + (item->ip - arena->module.start);
		unit.size = item->length;
	}
	/* Without their displacements, branches are all the same to the planner's cache. */
	if (item->kind == ITEM_COND || item->kind == ITEM_JUMP || item->kind == ITEM_CALL) {
		unit.code = blank_branches[item->kind];
		unit.size = item->kind == ITEM_CALL ? 5 : 2;
	}
	if (item->kind == ITEM_ENTRY)
		unit.flags = PTMOD_UNIT_ENTRY;
	if (site)
		unit.before = *site >> 32;
	if (goes_on(item))
		unit.next = *map_find(&search->index, item->ip + item->length, 0);
	if (jumps(item))
		unit.target = *map_find(&search->index, item->target, 0);
	return unit;
}

static int plan(const struct search *search)
{
	struct fragment *fragment = search->fragment;
	size_t count = fragment->items.len;

	fragment->units = calloc(count, sizeof(*fragment->units));
	fragment->assumed = calloc(count, sizeof(*fragment->assumed));
	if (!fragment->units || !fragment->assumed)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		fragment->units[i] = unit_of(search, &fragment->items.at[i]);
	return instrument_plan(fragment->units, count, search->effects, fragment->assumed);
}

int fragment_plan(struct fragment *fragment, struct code_arena *arena, struct effect_cache *effects,
		  int memory_fd, uint64_t ip)
{
	struct search search = {
		.fragment = fragment, .arena = arena, .effects = effects, .memory_fd = memory_fd
	};
	int status = vec_push(&fragment->items, (struct item){ .ip = ip, .kind = ITEM_ENTRY });

	status = status ?: vec_push(&search.ahead, ip);
	status = status ?: find_instructions(&search);
	status = status ?: sort_and_add_exits(&search);
	status = status ?: plan(&search);
	vec_free(&search.ahead);
	map_free(&search.index);
	return status;
}

void fragment_free(struct fragment *fragment)
{
	vec_free(&fragment->items);
	free(fragment->units);
	free(fragment->assumed);
}
