// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Each distinct block has a row for each instruction. Only its first counts until the end. */
#include "decode/engine/totals.h"
#include "decode/sched/flow_counts.h"
#include "util/pool.h"

struct rows {
	struct map firsts; /* a block's first row, plus one */
	VEC(struct ptmod_count) all; /* with no count, a row is as its predecessor */
};

static int add_rows(struct rows *rows, const struct ptmod_block *block)
{
	uint64_t ip = block->ip;

	for (size_t i = 0; i < block->nr_insns; ip += block->lengths[i++]) {
		bool last = i + 1 == block->nr_insns;
		struct ptmod_count row = {
			.ip = ip,
			.taken = last && block->flags & PTMOD_BLOCK_TAKEN,
			.mapping = block->mapping,
			.length = block->lengths[i],
			.insn_class = last ? block->last_class : PTMOD_CLASS_OTHER,
			.mode = block->mode,
		};

		if (vec_push(&rows->all, row))
			return -ENOMEM;
	}
	return 0;
}

static int count_block(struct rows *rows, const struct ptmod_block *block)
{
	uint64_t seed = (uint64_t)block->mapping << 16 | block->flags << 8 | block->last_class;
	uint64_t *first = map_insert(&rows->firsts, block->ip,
				     hash_bytes(block->lengths, block->nr_insns, seed));

	if (!first)
		return -ENOMEM;
	if (!*first) {
		*first = rows->all.len + 1;
		if (add_rows(rows, block))
			return -ENOMEM;
	}
	rows->all.at[*first - 1].count++;
	return 0;
}

int flow_counts_add(struct counts *counts, struct ptmod_totals *totals, struct ptmod_trace *trace,
		    const struct ptmod_decode_opts *opts, struct ptmod_error *err)
{
	const struct ptmod_step *step;
	struct rows rows = { 0 };
	struct ptmod_flow *flow;
	int status = ptmod_flow_open(&flow, trace, opts, err);

	while (!status && (status = ptmod_flow_next(flow, &step, err)) > 0) {
		status = 0;
		for (size_t i = 0; i < step->nr_blocks && !status; i++)
			status = count_block(&rows, step->blocks[i]) ? error_nomem(err) : 0;
	}
	if (!status) {
		vec_for_each(row, &rows.all) {
			row->count = row->count ?: row[-1].count;
			row->taken *= row->count;
		}
		totals_merge(totals, ptmod_flow_totals(flow), 0);
		status = counts_add(counts, rows.all.at, rows.all.len) ? error_nomem(err) : 0;
	}
	ptmod_flow_close(flow);
	map_free(&rows.firsts);
	vec_free(&rows.all);
	return status;
}
