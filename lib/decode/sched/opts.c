// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Defaults and limits of the options. Under RLIMIT_AS, fewer workers and smaller caches are chosen,
 * so that a decode gets slower and does not fail.
 */
#include <sched.h>
#include <sys/resource.h>

#include "decode/sched/opts.h"

#define DEFAULT_CEILING ((uint64_t)128 << 20)
#define SMALLEST_CEILING ((uint64_t)256 << 10)
#define LARGEST_CEILING ((uint64_t)1 << 30)

/* A table that grows exists twice for a moment, and arenas round up. */
#define ADDRESS_SPACE_PER_CACHE_BYTE 6

/* A thread's stack, its heap in malloc() and a cache that is of some use. */
#define ADDRESS_SPACE_PER_JOB ((uint64_t)256 << 20)

static uint32_t usable_cpus(void)
{
	cpu_set_t cpus;

	return sched_getaffinity(0, sizeof(cpus), &cpus) ? 1 : CPU_COUNT(&cpus);
}

static uint64_t address_space_limit(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_AS, &limit) ? UINT64_MAX : limit.rlim_cur;
}

int decode_opts_import(struct ptmod_decode_opts *ours, const struct ptmod_decode_opts *theirs,
		       struct ptmod_error *err)
{
	uint64_t limit = address_space_limit();
	int ret = sized_import(ours, sizeof(*ours), theirs, err);

	if (ret)
		return ret;
	if (ours->engine > PTMOD_ENGINE_LIBIPT)
		return error_set(err, -EINVAL, "there is no engine %u; use enum ptmod_engine",
				 ours->engine);
	if (ours->side > PTMOD_SIDE_GUEST)
		return error_set(err, -EINVAL, "there is no side %u; use enum ptmod_side",
				 ours->side);

	if (!ours->to_tsc)
		ours->to_tsc = UINT64_MAX;
	if (!ours->jobs)
		ours->jobs = usable_cpus();
	ours->jobs = min_u64(ours->jobs, PTMOD_MAX_JOBS);
	ours->jobs = min_u64(ours->jobs, max_u64(limit / ADDRESS_SPACE_PER_JOB, 1));
	if (!ours->cache_bytes)
		ours->cache_bytes =
			min_u64(DEFAULT_CEILING, limit / ADDRESS_SPACE_PER_CACHE_BYTE / ours->jobs);
	ours->cache_bytes = min_u64(max_u64(ours->cache_bytes, SMALLEST_CEILING), LARGEST_CEILING);
	return 0;
}
