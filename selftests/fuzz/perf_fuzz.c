// SPDX-License-Identifier: GPL-2.0
/* perf.data, with Intel PT or with KVM's tracepoints. */
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "util/pool.h"

/* The file holds no code, so the sysroot must have the programs that the seeds name. */
static void link_workloads(void)
{
	char program[PATH_MAX], workloads[PATH_MAX], path[2 * PATH_MAX];

	REQUIRE(realpath("/proc/self/exe", program));
	snprintf(path, sizeof(path), "%s/../../../selftests/workloads", dirname(program));
	REQUIRE(realpath(path, workloads));
	snprintf(path, sizeof(path), "%s%s", fuzz_folder(), workloads);
	for (char *slash = path + strlen(fuzz_folder()); (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
	REQUIRE(!symlink(workloads, path));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static bool linked;

	if (!linked)
		link_workloads();
	linked = true;
	if (ptmod_trace_kind_of(data, size) == PTMOD_TRACE_PERF)
		fuzz_trace_file(fuzz_file("perf.data", data, size), hash_bytes(data, size, 0));
	return 0;
}
