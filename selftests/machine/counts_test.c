// SPDX-License-Identifier: GPL-2.0
/*
 * The model's counters are exact.
 * vm:
 */
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bare/model.h"

#define QUIET_TRIES 30

static void spin(uint64_t turns)
{
	asm volatile("1: nop; dec %0; jnz 1b" : "+r"(turns) : : "cc");
}

static void call_kernel(uint64_t calls)
{
	while (calls--)
		syscall(SYS_getppid);
}

static void write_msr(uint64_t times)
{
	while (times--)
		bare_write(MSR_STATUS, 0);
}

static void read_msr(uint64_t times)
{
	while (times--)
		bare_read(MSR_STATUS);
}

/* Interrupts and the other CPU can only add to a count, so the least of many is the work's own. */
static uint64_t cost(const char *counter, void (*work)(uint64_t), uint64_t amount)
{
	uint64_t least = UINT64_MAX;

	model_count_instructions(true);
	for (int tries = 0; tries < QUIET_TRIES; tries++) {
		uint64_t count = model_measure(counter, work, amount);

		least = count < least ? count : least;
		usleep(1000);
	}
	model_count_instructions(false);
	return least;
}

static void user_instructions(void **state)
{
	(void)state;
	assert_int_equal(cost("user_instructions", spin, 300) -
				 cost("user_instructions", spin, 100),
			 3 * 200);
}

/* The instructions that count as traced are those that libipt decodes in another test. */
static void kernel_instructions(void **state)
{
	uint64_t one = cost("kernel_instructions", call_kernel, 1);
	struct buffer buffer = bare_buffer(1);

	(void)state;
	assert_in_range(one, 50, 1000);
	assert_int_equal(cost("kernel_instructions", call_kernel, 0), 0);
	assert_int_equal(cost("kernel_instructions", call_kernel, 5), 5 * one);
	bare_aim(&buffer);
	bare_write(MSR_CTL, CTL_PLAIN ^ CTL_USER ^ CTL_OS);
	assert_int_equal(cost("traced_instructions", call_kernel, 1), one);
}

static void msr_accesses(void **state)
{
	(void)state;
	assert_int_equal(cost("pt_msr_writes", write_msr, 3), 3);
	assert_int_equal(cost("pt_msr_reads", write_msr, 3), 0);
	assert_int_equal(cost("pt_msr_reads", read_msr, 2), 2);
	assert_int_equal(cost("msr_writes", write_msr, 3), 3);
	assert_int_equal(cost("msr_reads", read_msr, 2), 2);
}

static uint64_t sleeps_so_far(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nvcsw;
}

/* On a busy host, the time can be up before the task has left its CPU. */
static void sleep_briefly(uint64_t times)
{
	uint64_t goal = sleeps_so_far() + times;

	while (sleeps_so_far() < goal)
		usleep(2000);
}

/* To the idle task and back. */
static void context_switches(void **state)
{
	(void)state;
	assert_int_equal(cost("context_switches", sleep_briefly, 1), 2);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		model_test(user_instructions),
		model_test(kernel_instructions),
		model_test(msr_accesses),
		model_test(context_switches),
	};

	model_begin();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
