// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* perf.data: the header, the PT event, the trace and the features. */
#include <stdio.h>
#include <sys/uio.h>

#include <ptmod/packet.h>

#include "export/convert/perf.h"
#include "recording/trace_private.h"

/* perf refuses an attr that is larger than its own. */
#define ATTR_SIZE 128
#define PT_PMU_TYPE 8
#define TRACE_ALIGNMENT 8
#define STRING_SIZE 64

/* The attr's config, as in the intel_pt driver. */
#define CONFIG_PASS_THROUGH 0x1
#define CONFIG_CYC 0x2
#define CONFIG_MTC 0x200
#define CONFIG_TSC 0x400
#define CONFIG_NO_RETCOMP 0x800
#define CONFIG_BRANCH 0x2000
#define CONFIG_MTC_FREQ_SHIFT 14

enum queue_key {
	QUEUE_NUMBER,
	QUEUE_SIZE,
};

struct string_feature {
	uint32_t size;
	char text[STRING_SIZE];
};

static const struct ptmod_cpu *cpu_of(const struct perf_export *perf)
{
	return &perf->job.trace->setups.at[perf->job.ranges.at->span->setup];
}

static struct perf_origin origin_of(const struct perf_export *perf,
				    const struct stream_range *range)
{
	return (struct perf_origin){ perf_export_id(range->span->pid),
				     perf_export_id(range->span->tid),
				     perf->job.trace->streams.at[range->stream].cpu, range->tsc };
}

static void write_info(struct perf_export *perf)
{
	const struct sideband *clock = &trace_private(perf->job.trace)->clock;
	const struct ptmod_cpu *cpu = cpu_of(perf);
	struct perf_pt_info info = {
		.kind = PERF_AUXTRACE_INTEL_PT,
		.pmu_type = PT_PMU_TYPE,
		.time_shift = clock->clock.shift,
		.time_mult = clock->clock.mult,
		.time_zero = clock->clock.zero,
		.has_time_zero = clock->type != 0,
		.tsc_mask = CONFIG_TSC,
		.noretcomp_mask = CONFIG_NO_RETCOMP,
		/* In this mode perf starts afresh with each buffer. */
		.snapshot = perf->discontinuous,
		.per_cpu = perf->timed,
		.mtc_mask = CONFIG_MTC,
		.mtc_freq_mask = 0xf << CONFIG_MTC_FREQ_SHIFT,
		.ratio_numerator = cpu->cpuid_15_ebx,
		.ratio_denominator = cpu->cpuid_15_eax,
		.cyc_mask = CONFIG_CYC,
		.nom_freq = cpu->nom_freq,
	};

	perf_export_record(perf, &(struct perf_new_record){ .type = PERF_TOOL_AUXTRACE_INFO,
							    .body = &info,
							    .size = sizeof(info) });
}

static void write_loss(struct perf_export *perf, uint64_t offset, const struct perf_origin *origin)
{
	struct perf_aux body = { offset, 0, PERF_AUX_FLAG_TRUNCATED };

	perf_export_record(perf, &(struct perf_new_record){ .type = PERF_RECORD_AUX,
							    .body = &body,
							    .size = sizeof(body),
							    .origin = origin });
}

static int write_range(struct perf_export *perf, const struct stream_range *range,
		       struct ptmod_error *err)
{
	struct perf_origin origin = origin_of(perf, range);
	int32_t owner = perf->timed ? origin.cpu : origin.tid;
	size_t padding = -range->size % TRACE_ALIGNMENT;
	struct perf_auxtrace body = {
		.size = range->size + padding,
		.reference = max_u64(range->tsc, range->span->end_tsc),
		.tid = perf->timed ? -1 : origin.tid,
		.cpu = perf->timed ? origin.cpu : -1,
	};
	uint64_t *value = map_insert(&perf->queues, QUEUE_NUMBER, owner);
	int status;

	if (value && !*value)
		*value = perf->queues.len / 2 + 1;
	body.queue = value ? *value - 1 : 0;
	value = value ? map_insert(&perf->queues, QUEUE_SIZE, owner) : NULL;
	if (!value)
		return error_nomem(err);
	body.offset = *value;
	*value += range->size;
	if (range->after_loss)
		write_loss(perf, body.offset, &origin);
	if (!range->size)
		return 0;
	perf_export_record(perf, &(struct perf_new_record){ .type = PERF_TOOL_AUXTRACE,
							    .body = &body,
							    .size = sizeof(body) });
	status = conversion_copy(&perf->job, range, err);
	outbuf_zeros(&perf->job.out, padding);
	return status;
}

/* The trace comes first, as perf decodes up to each record's time when it meets the record. */
static int write_data(struct perf_export *perf, struct ptmod_error *err)
{
	int status = 0;

	map_free(&perf->queues);
	write_info(perf);
	for (size_t i = 0; !status && i < perf->job.ranges.len; i++)
		status = write_range(perf, &perf->job.ranges.at[i], err);
	status = status ?: perf_export_sideband(perf, err);
	perf_export_record(perf, &(struct perf_new_record){ .type = PERF_TOOL_FINISHED_ROUND });
	return status;
}

static void write_header(struct perf_export *perf, uint64_t data_size)
{
	const uint64_t id = PERF_EXPORT_EVENT_ID;
	const struct perf_section ids = { sizeof(struct perf_header), sizeof(id) };
	struct perf_header header = {
		.size = sizeof(header),
		.attr_size = ATTR_SIZE + sizeof(ids),
		.attrs = { ids.offset + ids.size, ATTR_SIZE + sizeof(ids) },
		.data = { ids.offset + ids.size + ATTR_SIZE + sizeof(ids), data_size },
		.features = { 1 << PERF_FEATURE_ARCH | 1 << PERF_FEATURE_NR_CPUS |
			      1 << PERF_FEATURE_CPUID | 1 << PERF_FEATURE_AUXTRACE },
	};
	struct perf_event_attr attr = {
		.type = PT_PMU_TYPE,
		.size = ATTR_SIZE,
		.config = CONFIG_PASS_THROUGH | CONFIG_BRANCH | (perf->timed ? CONFIG_TSC : 0),
		.sample_period = 1,
		.sample_type = perf_export_sample_type(perf),
		.sample_id_all = 1,
		.context_switch = perf->timed,
		.exclude_kernel = !perf->kernel_text.first,
		.exclude_hv = 1,
	};
	struct outbuf *out = &perf->job.out;

	if (cpu_of(perf)->cpuid_15_eax)
		attr.config |= CONFIG_MTC | cpu_of(perf)->mtc_freq << CONFIG_MTC_FREQ_SHIFT;
	memcpy(header.magic, PERF_MAGIC, sizeof(header.magic));
	outbuf_write(out, &header, sizeof(header));
	outbuf_write(out, &id, sizeof(id));
	outbuf_write(out, &attr, min_u64(sizeof(attr), ATTR_SIZE));
	outbuf_zeros(out, ATTR_SIZE - min_u64(sizeof(attr), ATTR_SIZE));
	outbuf_write(out, &ids, sizeof(ids));
}

/* An index of the trace without entries makes perf look for it, but must be there. */
static void write_features(struct perf_export *perf)
{
	struct string_feature arch = { STRING_SIZE, "x86_64" }, cpuid = { STRING_SIZE, "" };
	const struct ptmod_cpu *cpu = cpu_of(perf);
	struct outbuf *out = &perf->job.out;
	uint64_t nr_index_entries = 0;
	uint32_t nr_cpus[2] = { 1, 1 }; /* available and online */
	const struct iovec features[] = {
		{ &arch, sizeof(arch) },
		{ nr_cpus, sizeof(nr_cpus) },
		{ &cpuid, sizeof(cpuid) },
		{ &nr_index_entries, sizeof(nr_index_entries) },
	};
	struct perf_section section = { outbuf_size(out) + ARRAY_SIZE(features) * sizeof(section),
					0 };

	vec_for_each(stream, &perf->job.trace->streams) {
		if (stream->cpu >= (int64_t)nr_cpus[0])
			nr_cpus[0] = nr_cpus[1] = stream->cpu + 1U;
	}
	snprintf(cpuid.text, sizeof(cpuid.text), "GenuineIntel,%u,%u,%u", cpu->family, cpu->model,
		 cpu->stepping);
	for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
		section =
			(struct perf_section){ section.offset + section.size, features[i].iov_len };
		outbuf_write(out, &section, sizeof(section));
	}
	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		outbuf_write(out, features[i].iov_base, features[i].iov_len);
}

/* Whether the stream's first PSB+ has a time. */
static bool has_tsc(const struct perf_export *perf, uint32_t stream)
{
	struct ptmod_packet_opts opts = { .size = sizeof(opts),
					  .trace = perf->job.trace,
					  .stream = stream };
	const struct ptmod_packet_item *item;
	struct ptmod_packets *packets;
	uint8_t type = PTMOD_PACKET_PAD;

	if (ptmod_packets_open(&packets, &opts, NULL))
		return false;
	while (type != PTMOD_PACKET_TSC && type != PTMOD_PACKET_PSBEND &&
	       ptmod_packets_next(packets, &item, NULL) > 0)
		type = item->kind == PTMOD_ITEM_PACKET ? item->packet.type : PTMOD_PACKET_PAD;
	ptmod_packets_close(packets);
	return type != PTMOD_PACKET_PSBEND;
}

/* Each range that is one thread's begins with a switch to that thread. */
static int prepare(struct perf_export *perf, struct ptmod_error *err)
{
	struct ptmod_trace *trace = perf->job.trace;
	uint32_t stream = perf->job.ranges.at->stream;

	/* The earliest range may be a gap, in a stream that has no trace. */
	for (size_t i = 1; i < perf->job.ranges.len && !perf->job.ranges.at[i - 1].size; i++)
		stream = perf->job.ranges.at[i].stream;
	perf->timed = ptmod_trace_info(trace)->tsc_hz && trace->streams.at[stream].cpu >= 0 &&
		      has_tsc(perf, stream);
	vec_for_each(range, &perf->job.ranges) {
		struct image_change change = { .tsc = range->tsc,
					       .order = UINT64_MAX,
					       .type = IMAGE_CHANGE_SWITCH,
					       .pid = range->span->pid,
					       .tid = range->span->tid,
					       .cpu = trace->streams.at[range->stream].cpu };

		perf->discontinuous |= range->starts_midway;
		if (range->size && range->span->tid != TRACE_TID_BY_TIME &&
		    vec_push(&perf->changes.all, change))
			return error_nomem(err);
	}
	if (image_changes_add(&perf->changes, trace->image))
		return error_nomem(err);
	image_changes_sort(&perf->changes);
	if (selection_filter_changes(&perf->job.selection, &perf->changes))
		return error_nomem(err);
	return code_files_add_kernel(&perf->files, &perf->changes, &perf->kernel_text, err);
}

static int write_file(struct perf_export *perf, struct ptmod_error *err)
{
	struct outbuf real = perf->job.out;
	uint64_t data_size;
	int status;

	perf->job.out = (struct outbuf){ .dry_run = true };
	status = write_data(perf, err);
	data_size = outbuf_size(&perf->job.out);
	perf->job.out = real;
	if (status)
		return status;
	write_header(perf, data_size);
	status = write_data(perf, err);
	write_features(perf);
	return status;
}

int ptmod_convert_to_perf(struct ptmod_trace *trace, const struct ptmod_convert_opts *opts,
			  struct ptmod_error *err)
{
	struct perf_export perf = { .files.trace = trace };
	int status = conversion_begin(&perf.job, trace, opts, err);

	perf.files.directory = perf.job.opts.code_directory;
	status = status ?: prepare(&perf, err);
	status = status ?: write_file(&perf, err);
	if (perf.copies.name) {
		int closed = code_file_close(&perf.copies, status ? NULL : err);

		status = status ?: closed;
	}
	vec_free(&perf.changes.all);
	code_files_free(&perf.files);
	map_free(&perf.queues);
	map_free(&perf.names);
	return conversion_end(&perf.job, status, err);
}
