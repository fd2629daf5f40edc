// SPDX-License-Identifier: GPL-2.0
#include <err.h>

#include <ptmod/edges.h>

#include "lib/libipt_case.h"

struct pt_image *libipt_image(const struct corpus_case *found)
{
	struct pt_image_section_cache *cache = pt_iscache_alloc(NULL);
	struct pt_image *image = pt_image_alloc(NULL);

	pt_iscache_set_limit(cache, UINT64_MAX);
	for (size_t i = 0; i < found->nr_images; i++) {
		const struct corpus_image *file = &found->images[i];
		int id = pt_iscache_add_file(cache, file->path, 0, UINT64_MAX, file->address);

		if (id < 0 || pt_image_add_cached(image, cache, id, NULL) < 0)
			errx(1, "cannot load %s", file->path);
	}
	return image;
}

struct pt_config libipt_config(const struct corpus_case *found, const void *bytes, size_t size)
{
	struct pt_config config;

	pt_config_init(&config);
	config.begin = (uint8_t *)bytes;
	config.end = config.begin + size;
	config.cpu = (struct pt_cpu){ pcv_intel, found->cpu.family, found->cpu.model, 0 };
	pt_cpu_errata(&config.errata, &config.cpu);
	config.mtc_freq = found->cpu.mtc_freq;
	config.nom_freq = found->cpu.nom_freq;
	config.cpuid_0x15_eax = found->cpu.cpuid_15_eax;
	config.cpuid_0x15_ebx = found->cpu.cpuid_15_ebx;
	config.addr_filter.config.ctl.addr0_cfg = found->cpu.nr_filters > 0;
	config.addr_filter.addr0_a = found->cpu.filters[0].first;
	config.addr_filter.addr0_b = found->cpu.filters[0].last;
	return config;
}

/* Whether @event ends the edge under way. @to is its target, or 0 if that is not known. */
static bool ends_edge(const struct pt_event *event, uint64_t *to)
{
	if (event->type == ptev_disabled)
		*to = event->ip_suppressed ? 0 : event->variant.disabled.ip;
	else if (event->type == ptev_async_disabled)
		*to = event->variant.async_disabled.at;
	else if (event->type == ptev_async_branch)
		*to = event->variant.async_branch.from;
	else
		return false;
	return true;
}

void libipt_edges(const struct pt_config *config, struct pt_image *image, uint8_t *map,
		  size_t map_size)
{
	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(config);
	int status = pt_insn_set_image(decoder, image) ?: pt_insn_sync_forward(decoder);
	uint64_t from = 0;

	while (status >= 0 && (status & (pts_event_pending | pts_eos)) != pts_eos) {
		struct pt_insn insn = { .iclass = ptic_other };
		struct pt_event event;
		uint8_t *hits;
		uint64_t to;

		if (status & pts_event_pending) {
			status = pt_insn_event(decoder, &event, sizeof(event));
			if (status < 0 || !ends_edge(&event, &to))
				continue;
		} else {
			status = pt_insn_next(decoder, &insn, sizeof(insn));
			to = insn.ip;
		}
		hits = &map[ptmod_edge_index(from, to, map_size)];
		*hits += from && to && *hits < UINT8_MAX;
		from = insn.iclass != ptic_other && insn.iclass != ptic_ptwrite ? insn.ip : 0;
	}
	if (status < 0 && status != -pte_eos)
		errx(1, "libipt: %s", pt_errstr(pt_errcode(status)));
	pt_insn_free_decoder(decoder);
}
