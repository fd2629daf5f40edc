// SPDX-License-Identifier: GPL-2.0
/*
 * libipt on a case of the corpus, with its section cache on.
 *
 *   block CASE   runs the block decoder and prints the number of instructions
 *   warm CASE    runs it again and again with one cache, and prints the best later time in ms
 *   counts CASE  prints what `ptdump top --by ip --csv` should
 *   ips CASE     prints what `ptdump insn --ips` should
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include "lib/libipt_case.h"
#include "util/map.h"
#include "util/system.h"
#include "util/vec.h"

#define IP_LINE_SIZE 17
#define WARM_ROUNDS 3

static struct map counts;
static VEC(uint64_t) addresses;

static void expect_end(int status)
{
	if (status < 0 && status != -pte_eos)
		errx(1, "libipt: %s", pt_errstr(pt_errcode(status)));
}

static uint64_t run_blocks(const struct pt_config *config, struct pt_image *image)
{
	struct pt_block_decoder *decoder = pt_blk_alloc_decoder(config);
	int status = pt_blk_set_image(decoder, image) ?: pt_blk_sync_forward(decoder);
	uint64_t instructions = 0;

	while (status >= 0 && (status & (pts_event_pending | pts_eos)) != pts_eos) {
		struct pt_event event;
		struct pt_block block;

		if (status & pts_event_pending) {
			status = pt_blk_event(decoder, &event, sizeof(event));
		} else {
			status = pt_blk_next(decoder, &block, sizeof(block));
			instructions += block.ninsn;
		}
	}
	expect_end(status);
	pt_blk_free_decoder(decoder);
	return instructions;
}

static double best_warm_ms(const struct pt_config *config, struct pt_image *image)
{
	uint64_t best = UINT64_MAX;

	run_blocks(config, image);
	for (int round = 0; round < WARM_ROUNDS; round++) {
		uint64_t start = monotonic_ns();

		run_blocks(config, image);
		best = min_u64(best, monotonic_ns() - start);
	}
	return best / 1e6;
}

static void run_insns(const struct pt_config *config, struct pt_image *image,
		      void (*take)(uint64_t ip))
{
	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(config);
	int status = pt_insn_set_image(decoder, image) ?: pt_insn_sync_forward(decoder);

	while (status >= 0 && (status & (pts_event_pending | pts_eos)) != pts_eos) {
		struct pt_event event;
		struct pt_insn insn;

		if (status & pts_event_pending) {
			status = pt_insn_event(decoder, &event, sizeof(event));
			continue;
		}
		insn.iclass = ptic_error;
		status = pt_insn_next(decoder, &insn, sizeof(insn));
		if (status >= 0 || insn.iclass != ptic_error)
			take(insn.ip);
	}
	expect_end(status);
}

/* With printf(), this would measure printf(). */
static void print_ip(uint64_t ip)
{
	char line[IP_LINE_SIZE] = { [IP_LINE_SIZE - 1] = '\n' };

	for (int i = IP_LINE_SIZE - 2; i >= 0; i--, ip >>= 4)
		line[i] = "0123456789abcdef"[ip & 15];
	fwrite_unlocked(line, sizeof(line), 1, stdout);
}

static void count_ip(uint64_t ip)
{
	uint64_t *count = map_insert(&counts, ip, 0);

	if (!count || (!(*count)++ && vec_push(&addresses, ip)))
		errx(1, "out of memory");
}

static int compare_addresses(const void *left, const void *right)
{
	const uint64_t *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

int main(int argc, char **argv)
{
	static char buffer[256 << 10];
	struct corpus_case *found;
	struct pt_config config;
	size_t size;
	void *bytes;

	if (argc != 3)
		errx(2, "usage: libipt_tool block|warm|counts|ips CASE");
	setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
	found = corpus_load(argv[2]);
	bytes = corpus_read(found, "trace.pt", &size);
	config = libipt_config(found, bytes, size);
	if (!strcmp(argv[1], "block"))
		printf("%" PRIu64 "\n", run_blocks(&config, libipt_image(found)));
	else if (!strcmp(argv[1], "warm"))
		printf("%.1f\n", best_warm_ms(&config, libipt_image(found)));
	else
		run_insns(&config, libipt_image(found),
			  strcmp(argv[1], "ips") ? count_ip : print_ip);

	vec_sort(&addresses, compare_addresses);
	vec_for_each(ip, &addresses)
		printf("%016" PRIx64 ",%" PRIu64 "\n", *ip, *map_insert(&counts, *ip, 0));
	free(found);
	return fflush(stdout) != 0;
}
