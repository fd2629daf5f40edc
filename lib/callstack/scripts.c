// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Runs are numbered in the order of their paths, so one pass over the new paths does them all. */
#include "callstack/scripts.h"

static uint64_t make_brief(uint32_t instructions, const struct site *first, const struct site *last,
			   bool has_hops)
{
	uint64_t entry = first->place | has_hops * BRIEF_HAS_HOPS;
	uint64_t exit = last->exit == EXIT_JUMP ? last->place : BRIEF_NO_EXIT;

	return exit | (uint64_t)instructions << PLACE_BITS | entry << (15 + PLACE_BITS);
}

/* @script has its path and its first hop. Gives the next one those, and returns its brief. */
static uint64_t write_script(struct script *script, struct hop *hops, struct sites *sites,
			     const uint32_t *paths)
{
	const uint32_t *step = paths + script->path;
	uint32_t node = *step >> NODE_ID_SHIFT, nr_hops = script->hops;
	const struct site *first = site_filled(sites, node), *last = first;
	uint32_t position = first->nr_insns;

	script->first = node;
	while (!(*step++ & STEP_LAST)) {
		uint32_t next = *step >> NODE_ID_SHIFT;
		const struct site *site = site_filled(sites, next);

		hops[nr_hops] = (struct hop){ node, next, position };
		nr_hops += !site_stays(last, site);
		position += site->nr_insns;
		node = next;
		last = site;
	}
	script->last = node;
	script[1].hops = nr_hops;
	script[1].path = step - paths;
	return make_brief(position, first, last, nr_hops != script->hops);
}

int scripts_update(struct scripts *scripts, struct sites *sites, const struct runs *runs)
{
	if (sites_reserve(sites) ||
	    arena_reserve(&scripts->briefs, runs->nr_runs * sizeof(uint64_t)) ||
	    arena_reserve(&scripts->scripts, (runs->nr_runs + 1ul) * sizeof(struct script)))
		return -ENOMEM;
	for (; scripts->nr_scripts < runs->nr_runs; scripts->nr_scripts++) {
		struct script *script = (struct script *)scripts->scripts.at + scripts->nr_scripts;
		size_t nr_hops = (size_t)script->hops + RUN_MAX_NODES + HOP_STRIDE;

		if (arena_reserve(&scripts->hops, nr_hops * sizeof(struct hop)))
			return -ENOMEM;
		((uint64_t *)scripts->briefs.at)[scripts->nr_scripts] =
			write_script(script, scripts->hops.at, sites, runs->paths.at);
	}
	return 0;
}

void scripts_free(struct scripts *scripts)
{
	arena_free(&scripts->briefs);
	arena_free(&scripts->scripts);
	arena_free(&scripts->hops);
	scripts->nr_scripts = 0;
}
