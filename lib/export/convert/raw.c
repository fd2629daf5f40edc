// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
#include <ptmod/packet.h>

#include "export/convert/pieces.h"

/* Bytes that do not go on from those before cannot be parsed until a PSB. */
static int skip_to_psb(struct conversion *job, struct piece_out *piece, struct ptmod_error *err)
{
	struct ptmod_packet_opts opts = { .size = sizeof(opts),
					  .trace = job->trace,
					  .stream = piece->stream,
					  .from = piece->offset,
					  .to = piece->offset + piece->size };
	const struct ptmod_packet_item *item;
	struct ptmod_packets *packets;
	int status = piece->size ? ptmod_packets_open(&packets, &opts, err) : 0;

	if (status || !piece->size)
		return status;
	do
		status = ptmod_packets_next(packets, &item, err);
	while (status > 0 && item->kind != PTMOD_ITEM_PACKET);
	piece->offset = status > 0 ? item->offset : opts.to;
	piece->size = opts.to - piece->offset;
	ptmod_packets_close(packets);
	return status < 0 ? status : 0;
}

int ptmod_convert_to_raw(struct ptmod_trace *trace, const struct ptmod_convert_opts *opts,
			 struct ptmod_error *err)
{
	static const uint8_t overflow[] = { 0x02, 0xf3 };
	const struct piece_out *last = NULL;
	struct conversion job;
	int status = conversion_begin(&job, trace, opts, err);

	for (size_t i = 0; !status && i < job.pieces.len; i++) {
		struct piece_out *piece = &job.pieces.at[i];

		/* A snapshot, or a stretch that a loss ended, stops in mid-flow. */
		if (last && last->size && (last->ends_midway || piece->starts_midway))
			outfile_write(&job.out, overflow, sizeof(overflow));
		if (job.out.size && piece->starts_midway)
			status = skip_to_psb(&job, piece, err);
		status = status ?: conversion_copy(&job, piece, err);
		last = piece;
	}
	return conversion_end(&job, status, err);
}
