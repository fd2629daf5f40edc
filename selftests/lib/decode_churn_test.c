// SPDX-License-Identifier: GPL-2.0
/* A counter drops the code of processes that have ended, and keeps their counts. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "decode/sched/split.h"
#include "lib/draft.h"

#define NR_PROCESSES 200
#define NR_INSNS 3200
#define NR_PLACES 7
#define CACHE_BYTES (16 << 20)
#define LIFETIME 1000ull

/* They share a few addresses, in no order, so that later counts go among the earlier ones. */
static uint64_t address_of(int pid)
{
	return 0x100000ull * (1 + pid * 3 % NR_PLACES);
}

/* Each runs its code once, and fills a work unit of its own. */
static void add_process(struct draft *draft, int pid, bool ends)
{
	static const uint8_t padding[WORK_UNIT_SIZE];
	static uint8_t code[NR_INSNS + 1];
	struct sideband record = { .pid = pid, .tid = pid, .tsc = pid * LIFETIME, .name = "churn" };

	record.type = SIDEBAND_EXEC;
	draft_add(draft, record);
	record.type = SIDEBAND_CODE;
	record.bytes = code;
	record.map.address = address_of(pid);
	record.map.size = draft_code(code, NR_INSNS);
	record.nr_bytes = record.map.size;
	draft_add(draft, record);

	draft_psb(draft, (struct draft_state){ .tsc = record.tsc + 1, .ip = address_of(pid) });
	draft_disable(draft);
	draft_bytes(draft, padding, sizeof(padding));
	draft_span(draft, (struct trace_span){ .pid = pid, .tid = pid });

	/* Another thread's end is not that of the process. */
	draft_add(draft, (struct sideband){ .type = SIDEBAND_EXIT,
					    .pid = pid,
					    .tid = ends ? pid : pid + NR_PROCESSES,
					    .tsc = record.tsc + LIFETIME / 2 });
}

static void assert_each_ran_once(struct ptmod_counter *counter)
{
	const struct ptmod_count *counts;
	size_t nr_counts;

	assert_int_equal(ptmod_counter_counts(counter, &counts, &nr_counts, NULL), 0);
	assert_int_equal(nr_counts, NR_PROCESSES * NR_INSNS);
	for (size_t i = 0; i < nr_counts; i++) {
		assert_int_equal(counts[i].count, 1);
		if (i && counts[i].ip == counts[i - 1].ip)
			assert_true(counts[i].mapping > counts[i - 1].mapping);
		else if (i)
			assert_true(counts[i].ip > counts[i - 1].ip);
	}
}

static uint64_t flushes_with(bool processes_end)
{
	struct ptmod_decode_opts opts = { .size = sizeof(opts), .jobs = 1 };
	struct ptmod_counter *counter;
	struct ptmod_trace *trace;
	struct draft draft;
	uint64_t flushes;

	draft_begin(&draft, true);
	for (int pid = 1; pid <= NR_PROCESSES; pid++)
		add_process(&draft, pid, processes_end);
	draft_end(&draft);
	trace = draft_open(&draft);
	opts.cache_bytes = CACHE_BYTES;
	assert_int_equal(ptmod_counter_open(&counter, trace, &opts, NULL), 0);
	assert_int_equal(ptmod_counter_run(counter, NULL), 0);
	assert_each_ran_once(counter);
	flushes = ptmod_counter_totals(counter)->cache_flushes;
	ptmod_counter_close(counter);
	ptmod_trace_close(trace);
	draft_free(&draft);
	return flushes;
}

static void dead_code_is_dropped(void **state)
{
	(void)state;
	assert_true(flushes_with(true) > 0);
}

static void living_code_stays(void **state)
{
	(void)state;
	assert_int_equal(flushes_with(false), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(dead_code_is_dropped),
		cmocka_unit_test(living_code_stays),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
