// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* How perf had set up the CPU: its model, its clocks and its address filters. */
#include <stdio.h>

#include "recording/perf/reader.h"

#define MAX_TEXT 4096

static uint64_t config_field(uint64_t config, uint64_t mask)
{
	return mask ? (config & mask) >> __builtin_ctzll(mask) : 0;
}

/* Such as "GenuineIntel,6,85,4"; newer versions write "GenuineIntel-6-55-4", in part in hex. */
static void read_cpu_model(struct perf_trace *perf)
{
	unsigned long numbers[3] = { 0 };
	char text[MAX_TEXT], *at;

	if (!perf_file_text(&perf->file, PERF_FEATURE_CPUID, text, sizeof(text)))
		return;
	at = text + strcspn(text, ",-");
	for (size_t i = 0; i < ARRAY_SIZE(numbers) && *at; i++)
		numbers[i] = strtoul(at + 1, &at, *at == '-' && i ? 16 : 10);
	perf->cpu.family = numbers[0];
	perf->cpu.model = numbers[1];
	perf->cpu.stepping = numbers[2];
}

static void add_range(struct ptmod_cpu *cpu, uint64_t address, uint64_t size)
{
	if (size && cpu->nr_filters < PTMOD_MAX_FILTERS)
		cpu->filters[cpu->nr_filters++] =
			(struct ptmod_range){ address, address + size - 1 };
}

/* perf has resolved the symbols: "filter 0x1130/0x2c@/bin/true", or no file for the kernel. */
static int add_filter(struct perf_trace *perf, const char *text)
{
	struct perf_filter filter = { 0 };
	char *at;

	text += strspn(text, " ");
	if (strncmp(text, "filter ", strlen("filter ")) || perf->filters.len == PTMOD_MAX_FILTERS)
		return 0;
	filter.offset = strtoull(text + strlen("filter "), &at, 0);
	if (*at == '/')
		filter.size = strtoull(at + 1, &at, 0);
	if (*at != '@') {
		add_range(&perf->cpu, filter.offset, filter.size);
		return 0;
	}
	if (vec_reserve(&perf->filters, 1))
		return -ENOMEM;
	filter.path = strdup(at + 1);
	if (!filter.path)
		return -ENOMEM;
	perf->filters.at[perf->filters.len++] = filter;
	return 0;
}

static int read_filters(struct perf_trace *perf, const struct perf_record *record,
			struct ptmod_error *err)
{
	const char *stored = perf_record_name(record, sizeof(perf->info));
	char text[MAX_TEXT], *rest = text;

	if (!perf->info.filter_size || !stored)
		return 0;
	snprintf(text, sizeof(text), "%s", stored);
	while (rest) {
		if (add_filter(perf, strsep(&rest, ",")))
			return error_nomem(err);
	}
	return 0;
}

void perf_place_filters(struct perf_trace *perf, const struct sideband *map)
{
	vec_for_each(filter, &perf->filters) {
		uint64_t inside = filter->offset - map->map.offset;

		if (inside < map->map.size && !strcmp(filter->path, map->name)) {
			add_range(&perf->cpu, map->map.address + inside, filter->size);
			filter->size = 0;
		}
	}
}

static int note_switch_format(void *arg, const char *format, struct ptmod_error *err)
{
	struct perf_trace *perf = arg;

	(void)err;
	if (tracepoint_is(format, "sched_switch") && tracepoint_id(format, &perf->switch_event))
		perf->next_tid = tracepoint_field(format, "next_pid");
	return 0;
}

static int read_clock(struct perf_trace *perf, const struct perf_event *pt, struct ptmod_error *err)
{
	const struct perf_pt_info *info = &perf->info;

	if (!info->has_time_zero || !info->time_mult || info->time_shift > 63)
		return 0;
	perf->clock = (struct sideband){
		.type = SIDEBAND_CLOCK,
		.clock = { info->time_zero, info->time_mult, info->time_shift },
	};
	perf->timed = pt->config & info->tsc_mask;
	vec_for_each(event, &perf->file.events) {
		if (!(event->sample_type & PERF_SAMPLE_TIME))
			perf->timed = false;
	}
	return trace_add(perf->trace, &perf->clock, err);
}

int perf_read_setup(struct perf_trace *perf, const struct perf_record *record,
		    struct ptmod_error *err)
{
	const struct perf_event *pt = perf->file.events.at;
	struct perf_pt_info *info = &perf->info;
	int status;

	if (perf->has_pt)
		return 0;
	memcpy(info, record->body, min_u64(record->size, sizeof(*info)));
	perf->has_pt = info->kind == PERF_AUXTRACE_INTEL_PT;
	perf->has_foreign_aux = !perf->has_pt;
	if (!perf->has_pt)
		return 0;
	vec_for_each(event, &perf->file.events) {
		if (event->type == info->pmu_type)
			pt = event;
		if (event->sample_type & PERF_SAMPLE_AUX)
			perf->has_aux_samples = true;
		perf->holes.starts_paused |= !!(event->aux_action & PERF_AUX_START_PAUSED);
		perf->holes.may_pause |= !!(event->aux_action & PERF_AUX_PAUSE);
	}
	read_cpu_model(perf);
	perf->with_kernel = !pt->exclude_kernel;
	perf->cpu.mtc_freq = config_field(pt->config, info->mtc_freq_mask);
	perf->cpu.nom_freq = info->nom_freq;
	perf->cpu.cpuid_15_ebx = info->ratio_numerator;
	perf->cpu.cpuid_15_eax = info->ratio_denominator;
	status = read_filters(perf, record, err);
	if (!status && info->switches == PERF_SWITCHES_TRACEPOINT)
		status = perf_file_formats(&perf->file, note_switch_format, perf, err);
	return status ?: read_clock(perf, pt, err);
}
