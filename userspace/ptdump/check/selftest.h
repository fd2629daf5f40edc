/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Traces a workload whose flow is known, in each mode, and holds the decoded flow against it. */
#ifndef PTDUMP_CHECK_SELFTEST_H
#define PTDUMP_CHECK_SELFTEST_H

#include <ptmod/base.h>

enum selftest_outcome {
	SELFTEST_PASSED,
	SELFTEST_SKIPPED, /* this machine lacks what the mode needs */
	SELFTEST_FAILED,
};

struct selftest_result {
	const char *mode;
	enum selftest_outcome outcome;
	struct ptmod_error detail;
};

/* Runs test number @index; false if there is none. */
bool selftest_run(size_t index, struct selftest_result *result);

#endif
