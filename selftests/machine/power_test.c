// SPDX-License-Identifier: GPL-2.0
/*
 * What becomes of a CPU's PT state in hotplug and suspend.
 * vm:
 * vm-full: --kernel 6.12 --profile recent --unkind 3
 * vm-full: --kernel 7.x --profile hybrid --unkind 4
 */
#include <dirent.h>
#include <stdio.h>
#include <string.h>

#include "bare/model.h"

#define ONLINE "/sys/devices/system/cpu/cpu1/online"

static void tell_kernel(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");

	assert_non_null(file);
	fputs(text, file);
	assert_int_equal(fclose(file), 0);
}

/* Only timing packets are on, so that there is little trace. */
static void start(void)
{
	struct buffer buffer = bare_buffer(1);

	bare_aim(&buffer);
	bare_write(MSR_CTL, CTL_TRACE_EN | CTL_TOPA);
}

static void an_offline_cpu_goes_on_tracing(void **state)
{
	(void)state;
	start();
	tell_kernel(ONLINE, "0");
	tell_kernel(ONLINE, "1");
	assert_int_equal(bare_read(MSR_CTL), CTL_TRACE_EN | CTL_TOPA);
}

static void suspend_loses_the_msrs(void **state)
{
	DIR *host_folder;

	(void)state;
	bare_write(MSR_CR3_MATCH, PAGE_BYTES);
	start();
	tell_kernel("/sys/power/state", "mem");
	assert_string_equal(model_take_violations(), "tracing-at-reset");
	assert_int_equal(bare_read(MSR_CTL), 0);
	assert_int_equal(bare_read(MSR_CR3_MATCH), 0);
	assert_int_equal(bare_read(MSR_OUTPUT_BASE), 0);
	assert_int_equal(bare_read(MSR_OUTPUT_MASK), 0x7f);
	host_folder = opendir("/usr");
	assert_non_null(host_folder);
	assert_non_null(readdir(host_folder));
	closedir(host_folder);
}

/* What the CPU still held must not reach its old pages, which may be anyone's by then. */
static void suspend_loses_the_output(void **state)
{
	struct buffer old = bare_buffer(1);
	static const uint8_t blank[PAGE_BYTES];

	(void)state;
	bare_aim(&old);
	bare_write(MSR_CTL, CTL_TRACE_EN | CTL_TOPA);
	tell_kernel("/sys/power/state", "mem");
	model_take_violations();
	memset(old.data, 0, PAGE_BYTES);
	start();
	bare_write(MSR_CTL, 0);
	assert_memory_equal(old.data, blank, PAGE_BYTES);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		model_test(an_offline_cpu_goes_on_tracing),
		model_test(suspend_loses_the_msrs),
		model_test(suspend_loses_the_output),
	};

	model_begin();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
