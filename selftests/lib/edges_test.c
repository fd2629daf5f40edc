// SPDX-License-Identifier: GPL-2.0
/* The coverage call for fuzzers: its map against the truth, and what a trace costs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>

#include <cmocka.h>

#include <ptmod/edges.h>

#include "lib/synth.h"

#define MAP_SIZE (1 << 16)

static unsigned int features = SYNTH_MTC | SYNTH_INTERRUPTS;
static unsigned int allocations;

/* The linker sends the library's calls here. */
#define COUNT_CALLS(name, parameters, arguments)           \
	void *real_##name parameters asm("__real_" #name); \
	void *wrap_##name parameters asm("__wrap_" #name); \
	void *wrap_##name parameters                       \
	{                                                  \
		allocations++;                             \
		return real_##name arguments;              \
	}

COUNT_CALLS(malloc, (size_t size), (size))
COUNT_CALLS(calloc, (size_t count, size_t size), (count, size))
COUNT_CALLS(realloc, (void *old, size_t size), (old, size))
COUNT_CALLS(mmap, (void *at, size_t size, int prot, int flags, int fd, off_t offset),
	    (at, size, prot, flags, fd, offset))

struct fixture {
	struct synth *synth;
	struct ptmod_trace *trace;
	struct ptmod_edges *edges;
	uint8_t got[MAP_SIZE], wanted[MAP_SIZE];
};

static int set_up(void **state)
{
	struct fixture *fixture = calloc(1, sizeof(*fixture));

	if (!fixture)
		return -1;
	*state = fixture;
	fixture->synth = synth_new(3, features, 128 << 10);
	fixture->trace = synth_open(fixture->synth);
	return ptmod_edges_open(&fixture->edges, fixture->trace, NULL, NULL);
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;

	ptmod_edges_close(fixture->edges);
	ptmod_trace_close(fixture->trace);
	synth_free(fixture->synth);
	free(fixture);
	return 0;
}

static bool has_edge(const struct synth *synth, struct synth_step step)
{
	enum synth_op op = synth->programs[step.program].insns[step.offset].op;

	/* Where a system call goes is not traced. */
	return op != SYNTH_PLAIN && op != SYNTH_PTWRITE && op != SYNTH_SYSCALL;
}

/* With @range NULL, an address is its own key. */
static uint64_t key_of(const struct ptmod_edge_range *range, uint64_t ip)
{
	if (!range)
		return ip;
	return ip >= range->first && ip <= range->last ? range->key + ip - range->first :
							 PTMOD_EDGE_OUTSIDE;
}

static void expect_truth(struct fixture *fixture, const struct ptmod_edge_range *range)
{
	const struct synth *synth = fixture->synth;
	size_t saturated = 0;

	memset(fixture->got, 0, MAP_SIZE);
	memset(fixture->wanted, 0, MAP_SIZE);
	for (size_t i = 0; i < synth->steps.len; i++) {
		uint64_t from = synth_ip(synth, synth->steps.at[i]);
		uint64_t to = i + 1 < synth->steps.len ? synth_ip(synth, synth->steps.at[i + 1]) :
							 synth->last_ip;
		uint8_t *hits = &fixture->wanted[ptmod_edge_index(key_of(range, from),
								  key_of(range, to), MAP_SIZE)];

		if (has_edge(synth, synth->steps.at[i]) &&
		    key_of(range, from) != PTMOD_EDGE_OUTSIDE && *hits < UINT8_MAX)
			saturated += ++*hits == UINT8_MAX;
	}
	assert_true(saturated > 0);
	assert_int_equal(ptmod_edges_add(fixture->edges, synth->bytes, synth->size, fixture->got,
					 MAP_SIZE, NULL),
			 0);
	assert_memory_equal(fixture->got, fixture->wanted, MAP_SIZE);
}

static void the_map_has_each_branch_that_ran(void **state)
{
	expect_truth(*state, NULL);
}

static void keys_stand_for_addresses(void **state)
{
	struct ptmod_edge_range ranges[] = {
		{ SYNTH_USER_BASE + 0x1000, SYNTH_USER_BASE + 0x8fff, ptmod_edge_key(1, 0x3000) },
		{ 0x1000, 0x1fff, ptmod_edge_key(0, 0) },
	};
	struct fixture *fixture = *state;
	struct ptmod_error error;

	expect_truth(fixture, NULL);
	assert_int_equal(ptmod_edges_set_keys(fixture->edges, ranges, 2, NULL), 0);
	expect_truth(fixture, ranges);
	ranges[1].last = ranges[0].first;
	assert_int_equal(ptmod_edges_set_keys(fixture->edges, ranges, 2, &error), -EINVAL);
	assert_non_null(strstr(error.message, "overlaps"));
	expect_truth(fixture, ranges);
	assert_int_equal(ptmod_edges_set_keys(fixture->edges, NULL, 0, NULL), 0);
	expect_truth(fixture, NULL);
}

static void add_each_segment(struct fixture *fixture, uint8_t *map)
{
	const struct synth *synth = fixture->synth;

	for (const struct synth_psb *psb = synth->psbs.at + 1;
	     psb < synth->psbs.at + synth->psbs.len; psb++)
		assert_int_equal(ptmod_edges_add(fixture->edges, synth->bytes + psb[-1].offset,
						 psb->offset - psb[-1].offset, map, MAP_SIZE, NULL),
				 0);
}

static void a_warm_cache_allocates_nothing(void **state)
{
	struct fixture *fixture = *state;

	allocations = 0;
	add_each_segment(fixture, fixture->wanted);
	assert_true(allocations > 0);
	allocations = 0;
	add_each_segment(fixture, fixture->got);
	assert_int_equal(allocations, 0);
	assert_memory_equal(fixture->got, fixture->wanted, MAP_SIZE);
}

static void gaps_are_counted_and_a_bad_map_is_refused(void **state)
{
	static const uint8_t no_psb[64] = { [0 ... 63] = 0x2d };
	struct fixture *fixture = *state;
	struct ptmod_error error;

	assert_int_equal(ptmod_edges_add(fixture->edges, no_psb, sizeof(no_psb), fixture->got,
					 MAP_SIZE, NULL),
			 1);
	assert_int_equal(ptmod_edges_add(fixture->edges, NULL, 0, fixture->got, MAP_SIZE, NULL), 0);
	assert_memory_equal(fixture->got, fixture->wanted, MAP_SIZE);
	assert_int_equal(ptmod_edges_add(fixture->edges, no_psb, 1, fixture->got, 1000, &error),
			 -EINVAL);
	assert_non_null(strstr(error.message, "power of two"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(the_map_has_each_branch_that_ran, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(keys_stand_for_addresses, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_warm_cache_allocates_nothing, set_up, tear_down),
		cmocka_unit_test_setup_teardown(gaps_are_counted_and_a_bad_map_is_refused, set_up,
						tear_down),
	};
	int failed = cmocka_run_group_tests_name("by the edge path", tests, NULL, NULL);

	features |= SYNTH_COMPRESS_RETURNS | SYNTH_DEFER_TIPS;
	return failed + cmocka_run_group_tests_name("by the flow", tests, NULL, NULL);
}
