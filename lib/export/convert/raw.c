// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Raw PT. It has no place for a loss, so each break is written as an OVF packet. */
#include <ptmod/packet.h>

#include "export/convert/conversion.h"

/* Bytes that do not go on from those before cannot be parsed until a PSB. */
static int skip_to_psb(struct conversion *job, struct stream_range *range, struct ptmod_error *err)
{
	struct ptmod_packet_opts opts = { .size = sizeof(opts),
					  .trace = job->trace,
					  .stream = range->stream,
					  .from = range->offset,
					  .to = range->offset + range->size };
	const struct ptmod_packet_item *item;
	struct ptmod_packets *packets;
	int status = range->size ? ptmod_packets_open(&packets, &opts, err) : 0;

	if (status || !range->size)
		return status;
	do
		status = ptmod_packets_next(packets, &item, err);
	while (status > 0 && item->kind != PTMOD_ITEM_PACKET);
	range->offset = status > 0 ? item->offset : opts.to;
	range->size = opts.to - range->offset;
	ptmod_packets_close(packets);
	return status < 0 ? status : 0;
}

int ptmod_convert_to_raw(struct ptmod_trace *trace, const struct ptmod_convert_opts *opts,
			 struct ptmod_error *err)
{
	static const uint8_t overflow[] = { 0x02, 0xf3 };
	const struct stream_range *last = NULL;
	struct conversion job;
	int status = conversion_begin(&job, trace, opts, err);

	for (size_t i = 0; !status && i < job.ranges.len; i++) {
		struct stream_range *range = &job.ranges.at[i];

		/* A snapshot, or a stretch that a loss ended, stops in mid-flow. */
		if (last && last->size && (last->ends_midway || range->starts_midway))
			outbuf_write(&job.out, overflow, sizeof(overflow));
		if (outbuf_size(&job.out) && range->starts_midway)
			status = skip_to_psb(&job, range, err);
		status = status ?: conversion_copy(&job, range, err);
		last = range;
	}
	return conversion_end(&job, status, err);
}
