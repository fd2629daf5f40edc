// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Each parked stack is in one list by age, and in a group for each of its keys.
 *
 * - A parked stack does not change, so its keys hold until it is taken.
 * - Groups that fall empty are dropped all at once, when they far outnumber the members.
 */
#include "callstack/parking.h"

#define HELD_FRAMES 8
#define MAX_KEYS (2 * (PARKED_RETURNS + HELD_FRAMES + 1))
#define SPARE_GROUPS 65536

struct keys {
	size_t len;
	uint64_t key[MAX_KEYS];
	uint32_t frame[MAX_KEYS];
};

static void add_key(struct keys *keys, uint64_t key, size_t frame)
{
	keys->key[keys->len] = key;
	keys->frame[keys->len++] = frame;
}

/* A recursion holds one address many times, but its stack must count once. */
static void add_held(struct keys *keys, size_t first, uint64_t ip, size_t frame)
{
	uint64_t key = key_add(KEY_HELD, ip);

	for (size_t i = first; i < keys->len; i++) {
		if (keys->key[i] == key)
			return;
	}
	if (ip)
		add_key(keys, key, frame);
}

/* The keys of a stack that goes on at @ip. Those of its returns are in a row, the shortest first. */
static void add_resumption(struct keys *keys, const struct stack *stack, uint64_t ip)
{
	size_t index = stack->resumes_in;
	uint64_t key = KEY_RETURNS;

	if (stack->pointer && ip)
		add_key(keys, key_add(key_add(KEY_POINTER, stack->pointer), ip), index);
	for (int i = 0; ip && i < PARKED_RETURNS; i++, ip = stack_next_return(stack, &index))
		add_key(keys, key = key_add(key, ip), index);
}

static void list_keys(const struct stack *stack, struct keys *keys)
{
	uint64_t setjmp_ip = stack->frames.at[stack->resumes_in].setjmp_ip;
	size_t first_held;

	keys->len = 0;
	if (stack->goroutine)
		add_key(keys, key_add(KEY_GOROUTINE, stack->goroutine), stack->resumes_in);
	else
		add_resumption(keys, stack, stack->awaits);
	/* A fiber that has started another through its context may be resumed by longjmp. */
	if (!stack->goroutine && setjmp_ip != stack->awaits)
		add_resumption(keys, stack, setjmp_ip);
	first_held = keys->len;
	for (size_t i = stack->frames.len; i-- && stack->frames.len - i <= HELD_FRAMES;) {
		add_held(keys, first_held, stack->frames.at[i].setjmp_ip, i);
		if (stack_called(stack, i))
			add_held(keys, first_held, stack->frames.at[i].return_ip,
				 stack_called(stack, i) - 1);
	}
}

static int join(struct parking *parking, struct parked *parked, uint64_t key, uint32_t frame)
{
	uint64_t *slot = map_insert(&parking->by_key, parked->stack.owner, key);
	struct member *member = &parked->members[parked->nr_members];
	struct group *group;

	if (slot && !*slot && !vec_push(&parking->groups, (struct group){ 0 }))
		*slot = parking->groups.len;
	if (!slot || !*slot)
		return -ENOMEM;
	group = &parking->groups.at[*slot - 1];
	*member = (struct member){ group->newest, NULL, parked, *slot - 1, frame };
	*(group->newest ? &group->newest->newer : &group->oldest) = member;
	group->newest = member;
	group->count++;
	parked->nr_members++;
	parking->nr_members++;
	return 0;
}

static int join_all(struct parking *parking, struct parked *parked, const struct keys *keys)
{
	int status = 0;

	for (size_t i = 0; i < keys->len && !status; i++)
		status = join(parking, parked, keys->key[i], keys->frame[i]);
	return status;
}

static void leave_all(struct parking *parking, struct parked *parked)
{
	for (; parked->nr_members; parking->nr_members--) {
		struct member *member = &parked->members[--parked->nr_members];
		struct group *group = &parking->groups.at[member->group];

		*(member->older ? &member->older->newer : &group->oldest) = member->newer;
		*(member->newer ? &member->newer->older : &group->newest) = member->older;
		group->count--;
		parked->stack.in_doubt |= group->doubted > parked->stack.parked;
	}
}

static int drop_empty_groups(struct parking *parking)
{
	struct keys keys;
	int status = 0;

	for (struct parked *parked = parking->oldest; parked; parked = parked->newer)
		leave_all(parking, parked);
	map_free(&parking->by_key);
	parking->groups.len = 0;
	for (struct parked *parked = parking->oldest; parked && !status; parked = parked->newer) {
		list_keys(&parked->stack, &keys);
		status = join_all(parking, parked, &keys);
	}
	return status;
}

int parking_add(struct parking *parking, struct stack *stack)
{
	struct parked *parked;
	struct keys keys;

	list_keys(stack, &keys);
	parked = malloc(sizeof(*parked) + keys.len * sizeof(*parked->members));
	if (!parked)
		return -ENOMEM;
	*parked = (struct parked){ .stack = *stack, .older = parking->newest };
	*stack = (struct stack){ 0 };
	*(parking->newest ? &parking->newest->newer : &parking->oldest) = parked;
	parking->newest = parked;
	parking->nr_frames += parked->stack.frames.cap;
	if (parking->groups.len > SPARE_GROUPS + 4 * parking->nr_members)
		return drop_empty_groups(parking);
	return join_all(parking, parked, &keys);
}

struct group *parking_find(const struct parking *parking, int64_t owner, uint64_t key)
{
	const uint64_t *slot = map_find(&parking->by_key, owner, key);
	struct group *group = slot && *slot ? &parking->groups.at[*slot - 1] : NULL;

	return group && group->count ? group : NULL;
}

struct stack parking_take(struct parking *parking, struct parked *parked)
{
	struct stack stack;

	leave_all(parking, parked);
	*(parked->older ? &parked->older->newer : &parking->oldest) = parked->newer;
	*(parked->newer ? &parked->newer->older : &parking->newest) = parked->older;
	parking->nr_frames -= parked->stack.frames.cap;
	stack = parked->stack;
	free(parked);
	return stack;
}

void parking_free(struct parking *parking)
{
	for (struct parked *parked = parking->oldest, *next; parked; parked = next) {
		next = parked->newer;
		vec_free(&parked->stack.frames);
		free(parked);
	}
	vec_free(&parking->groups);
	map_free(&parking->by_key);
	map_free(&parking->owners);
	*parking = (struct parking){ 0 };
}
