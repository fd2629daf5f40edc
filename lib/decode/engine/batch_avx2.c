// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * take_one() of fast_path.c for eight lanes at once, with masks in place of branches.
 *
 * The two must make the same key from the same bytes, or a lane would never find the run that the
 * scalar code has added for it. A lane takes a whole run or stays where it is. Loads are not
 * masked: they rely on END_MARGIN in the trace, and on the spare entries around a return stack.
 */
#include "decode/engine/batch_avx2.h"
#include "decode/engine/fast_path.h"

void batch_avx2_count(struct batch_avx2 *batch, const struct runs *runs)
{
	uint32_t *counts = runs->counts.at;
	unsigned int nr_rounds = batch->nr_rounds;

	for (unsigned int round = 0; round < nr_rounds; round++) {
#pragma GCC unroll 8
		for (int lane = 0; lane < GROUP_LANES; lane++)
			counts[batch->taken[round][lane]]++;
	}
	batch->nr_counted += nr_rounds * GROUP_LANES;
	batch->nr_rounds = 0;
}

#ifdef __x86_64__
#include <immintrin.h>

#define avx2 __attribute__((__target__("avx2")))

/* A value for each lane. Comparing two gives all ones or zero in each. */
typedef int32_t lanes __attribute__((__vector_size__(32), __may_alias__));
typedef int8_t bytes __attribute__((__vector_size__(32)));
typedef uint32_t unsigned_lanes __attribute__((__vector_size__(32)));

#define TRACE_FETCH_AHEAD 128

#define LANES(array) (*(lanes *)(array))
#define TIP(form) ((form) << IP_FORM_SHIFT | OPCODE_TIP)

/* The first halves of a run for each lane. */
struct heads {
	lanes key, low, rest_of_word, next;
};

bool batch_avx2_supported(void)
{
	return __builtin_cpu_supports("avx2");
}

static always_inline avx2 lanes choose(lanes mask, lanes yes, lanes no)
{
	return (lanes)_mm256_blendv_ps((__m256)no, (__m256)yes, (__m256)mask);
}

static always_inline avx2 lanes shift_right(lanes value, unsigned int bits)
{
	return (lanes)((unsigned_lanes)value >> bits);
}

static always_inline avx2 lanes shift_left(lanes value, unsigned int bits)
{
	return (lanes)((unsigned_lanes)value << bits);
}

static always_inline avx2 lanes spread_low_byte(lanes value)
{
	const lanes from = { 0, 0x04040404, 0x08080808, 0x0c0c0c0c,
			     0, 0x04040404, 0x08080808, 0x0c0c0c0c };

	return (lanes)_mm256_shuffle_epi8((__m256i)value, (__m256i)from);
}

/* All ones in each byte that is no short TNT. */
static always_inline avx2 lanes other_bytes(lanes four)
{
	const __m256i zero = _mm256_setzero_si256();

	return (lanes)_mm256_cmpeq_epi8((__m256i)(four & ~0x03030303), zero) |
	       (lanes)_mm256_cmpgt_epi8((__m256i)(four & 0x01010101), zero);
}

/*
 * A barrier for the compiler alone; no other thread is involved. Scalar loads of what was just
 * stored as a vector are cheaper than taking the vector apart.
 */
static always_inline void through_memory(void)
{
	asm volatile("" : : : "memory");
}

static always_inline avx2 __m256i load_packet(const struct lane_group *group, int lane)
{
	return _mm256_set1_epi64x(load_le(group->end[lane] + group->at[lane], 8));
}

/* Eight bytes from each of the lanes @first, +1, +4 and +5. The CPU's gathers are slower. */
static always_inline avx2 __m256 load_packets(const struct lane_group *group, int first)
{
	__m256i low =
		_mm256_blend_epi32(load_packet(group, first), load_packet(group, first + 1), 0xcc);
	__m256i high = _mm256_blend_epi32(load_packet(group, first + 4),
					  load_packet(group, first + 5), 0xcc);

	return (__m256)_mm256_blend_epi32(low, high, 0xf0);
}

/* In the low byte of each eight: how many bytes of them are fillers, up to seven. */
static always_inline avx2 __m256i measure_fillers(__m256i words)
{
	const bytes places = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15,
			       0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 };
	bytes first = (bytes)words, second = (bytes)_mm256_srli_epi64(words, 8);
	bytes third = (bytes)_mm256_srli_epi64(words, 16);

	/* As filler_size() has it, for a packet at each byte; but negative. */
	bytes more =
		(first & (OPCODE_CYC | CYC_FIRST_HAS_MORE)) == (OPCODE_CYC | CYC_FIRST_HAS_MORE);
	bytes still_more = more & ((second & 1) == 1);
	bytes odd = (still_more & ((third & 1) == 1)) |
		    ((second == (OPCODE_OVF & 0xff)) & (third == (int8_t)(OPCODE_OVF >> 8)));
	bytes cyc = (((first & OPCODE_CYC) == OPCODE_CYC) + more + still_more) & ~odd;
	bytes mtc = first == OPCODE_MTC;
	bytes next = places - (cyc + mtc + mtc + (first == OPCODE_PAD));

	/* One that ends outside its eight bytes leads nowhere. */
	__m256i leads =
		_mm256_blendv_epi8((__m256i)next, (__m256i)places, (__m256i)(next > (places | 7)));

	/* Each byte points at the next packet. Three doublings follow up to eight of them. */
	for (int packets = 1; packets < 8; packets *= 2)
		leads = _mm256_shuffle_epi8(leads, leads);
	return leads;
}

static always_inline avx2 void pass_fillers(struct lane_group *group)
{
	__m256i some = measure_fillers((__m256i)load_packets(group, 0));
	__m256i others = measure_fillers((__m256i)load_packets(group, 2));
	lanes sizes = (lanes)_mm256_shuffle_ps((__m256)some, (__m256)others, 0x88) & 7;

	LANES(group->at) += sizes & (LANES(group->at) >> 31);
}

/* Makes each lane's key from its next packets, and finds the bucket for it. */
static always_inline avx2 void peek(struct lane_group *group, unsigned int shift)
{
	__m256 some = load_packets(group, 0), others = load_packets(group, 2);
	lanes inside = LANES(group->at) >> 31, empty = LANES(group->bits) == NO_BITS;
	lanes front = (lanes)_mm256_shuffle_ps(some, others, 0x88) & inside;
	lanes back = (lanes)_mm256_shuffle_ps(some, others, 0xdd);
	lanes lookahead = LANES(group->node) & NEXT_LOOKAHEAD;

	/* With no bits in hand, those of a TNT are taken, and the lane looks at what follows. */
	lanes tnt = ((front & 0xfc) > 0) & ((front & 1) == 0) & empty;
	lanes bits = choose(tnt, shift_right(front, 1) & KEY_BITS, LANES(group->bits));
	lanes ahead = choose(tnt, shift_right(front, 8) | shift_left(back, 24), front);
	lanes beyond = choose(tnt, shift_right(back, 8), back);
	lanes opcode = ahead & (0xff & ((lookahead > 0) | (empty & ~tnt)));
	lanes in_lookahead = ~(lanes)_mm256_sllv_epi32(_mm256_set1_epi32(-1), (__m256i)lookahead);
	lanes others_ahead = other_bytes(ahead);
	lanes repeats = shift_right((front == spread_low_byte(front)) & tnt, 8);
	lanes tnts = ahead & (in_lookahead | repeats) & ~others_ahead & (others_ahead - 1);

	/* The longer forms can make an address that has no tag. */
	lanes whole = opcode == TIP(PTMOD_IP_SIGNED_48);
	lanes wide = (opcode == TIP(PTMOD_IP_LOW_32)) | whole;
	lanes narrow = opcode == TIP(PTMOD_IP_LOW_16);
	lanes tip = wide | narrow;

	lanes low = LANES(group->last_low), high = LANES(group->last_high), key;

	low ^= (low ^ (shift_right(ahead, 8) | shift_left(beyond, 24))) &
	       (wide | shift_right(narrow, 16));
	high = choose(whole, shift_right(shift_left(beyond, 8), 16), high);
	LANES(group->last_low) = low;
	LANES(group->last_high) = high;
	low = (low & tip) | tnts;
	high &= tip;

	/* A lane with no routine packet gets a key with neither bits nor a TIP: no run has it. */
	key = (LANES(group->node) & (int)~NODE_ID_SPARE) | bits | (tip & KEY_HAS_TIP);
	LANES(group->key) = key;
	LANES(group->low) = low;
	LANES(group->high) = high;
	LANES(group->past_bits) = LANES(group->at) - tnt;
	LANES(group->tip_size) = shift_right(opcode, 4) + 1;
	LANES(group->bucket) =
		(lanes)(RUN_HASH((unsigned_lanes)key, (unsigned_lanes)low, (unsigned_lanes)high) >>
			shift) *
		(int)(RUNS_PER_BUCKET * sizeof(struct run));
}

static always_inline void fetch_buckets(const struct lane_group *group, const char *table)
{
#pragma GCC unroll 8
	for (int lane = 0; lane < GROUP_LANES; lane++)
		__builtin_prefetch(table + group->bucket[lane]);
}

/* There are too many streams for the CPU to follow. */
static always_inline void fetch_trace(const struct lane_group *group, unsigned int lane)
{
	__builtin_prefetch(group->end[lane] + group->at[lane] + TRACE_FETCH_AHEAD);
}

static always_inline avx2 __m256i load_two_heads(const char *runs, const uint32_t *offsets)
{
	return _mm256_loadu2_m128i((const void *)(runs + offsets[4]),
				   (const void *)(runs + offsets[0]));
}

static always_inline avx2 struct heads load_heads(const char *runs, const uint32_t *offsets)
{
	__m256i a = load_two_heads(runs, offsets), b = load_two_heads(runs, offsets + 1);
	__m256i c = load_two_heads(runs, offsets + 2), d = load_two_heads(runs, offsets + 3);
	__m256i ab_front = _mm256_unpacklo_epi32(a, b), ab_back = _mm256_unpackhi_epi32(a, b);
	__m256i cd_front = _mm256_unpacklo_epi32(c, d), cd_back = _mm256_unpackhi_epi32(c, d);

	return (struct heads){ (lanes)_mm256_unpacklo_epi64(ab_front, cd_front),
			       (lanes)_mm256_unpackhi_epi64(ab_front, cd_front),
			       (lanes)_mm256_unpacklo_epi64(ab_back, cd_back),
			       (lanes)_mm256_unpackhi_epi64(ab_back, cd_back) };
}

static always_inline avx2 lanes has_key(const struct lane_group *group, const struct heads *heads)
{
	return ((heads->key ^ LANES(group->key)) | (heads->low ^ LANES(group->low)) |
		shift_left(heads->rest_of_word ^ LANES(group->high), 16)) == 0;
}

static always_inline avx2 __m256i load_return(const struct lane_group *group, int lane)
{
	return _mm256_set1_epi32(group->floor[lane][group->depth[lane] - 1L]);
}

static always_inline avx2 __m256i load_four_returns(const struct lane_group *group, int first)
{
	return _mm256_blend_epi32(
		_mm256_blend_epi32(load_return(group, first), load_return(group, first + 1), 0xaa),
		_mm256_blend_epi32(load_return(group, first + 2), load_return(group, first + 3),
				   0xaa),
		0xcc);
}

/* Moves each lane that can along its run. Returns a mask of the others. */
static always_inline avx2 unsigned int take(struct lane_group *group, const char *table, bool logs)
{
	struct heads first = load_heads(table, group->bucket);
	struct heads second = load_heads(table + sizeof(struct run), group->bucket);
	lanes is_second = has_key(group, &second);
	lanes word = choose(is_second, second.rest_of_word, first.rest_of_word);
	lanes next = choose(is_second, second.next, first.next);
	lanes depth = LANES(group->depth) + (word >> 24);
	lanes fits = (has_key(group, &first) | is_second) & (depth < SAFE_STACK_DEPTH + 1) & ~depth;
	lanes size = choose(shift_left(next, 24), LANES(group->tip_size), next & NEXT_TNTS_TAKEN);
	lanes popped = (lanes)_mm256_blend_epi32(load_four_returns(group, 0),
						 load_four_returns(group, 4), 0xf0);

	LANES(group->bucket) += is_second & (int)sizeof(struct run);
	LANES(group->old_depth) = LANES(group->depth);

	/* Only the sign of @fits counts. */
	if (logs) {
		LANES(group->old_logged) = LANES(group->logged);
		LANES(group->logged) += shift_right(fits & LANES(group->busy), 31);
	}
	next = choose(shift_right(next, NODE_ID_SHIFT) == 0, popped, next);
	LANES(group->node) = choose(fits, next, LANES(group->node));
	LANES(group->bits) = choose(fits, shift_right(word, 16) & KEY_BITS, LANES(group->bits));
	LANES(group->depth) = choose(fits, depth, LANES(group->depth));
	LANES(group->at) = choose(fits, LANES(group->past_bits) + size, LANES(group->at));
	return _mm256_movemask_ps((__m256)fits) ^ ((1 << GROUP_LANES) - 1);
}

/* The room above a stack and after a log is free, so even a lane that has not moved may write there. */
static always_inline void copy_tails(const struct lane_group *group, const char *table,
				     uint32_t *taken, bool logs)
{
#pragma GCC unroll 8
	for (int lane = 0; lane < GROUP_LANES; lane++) {
		struct run_tail tail = ((const struct run *)(table + group->bucket[lane]))->tail;

		taken[lane] = tail.index;
		if (logs)
			group->log[lane][group->old_logged[lane]] = tail.index;
		memcpy(group->floor[lane] + group->old_depth[lane], &tail, sizeof(tail));
	}
}

avx2 void batch_avx2_peek(struct lane_group *group, const struct runs *runs)
{
	peek(group, runs->shift);
}

static always_inline avx2 unsigned int run_rounds(struct batch_avx2 *batch, const struct runs *runs,
						  bool logs)
{
	const char *table = runs->table.at;
	unsigned int turn = batch->turn, shift = runs->shift, stopped;

	do {
		struct lane_group *last = &batch->groups[turn];

		if (unlikely(batch->nr_rounds == BATCH_MAX_ROUNDS))
			batch_avx2_count(batch, runs);
		turn = turn + 1 < batch->nr_groups ? turn + 1 : 0;
		/* No stage needs the one just before it, so the CPU can overlap them. */
		if (!logs && batch->has_fillers) {
			pass_fillers(last);
			through_memory();
		}
		peek(last, shift);
		through_memory();
		stopped = take(&batch->groups[turn], table, logs);
		through_memory();
		fetch_buckets(last, table);
		fetch_trace(last, batch->nr_rounds % GROUP_LANES);
		copy_tails(&batch->groups[turn], table, batch->taken[batch->nr_rounds++], logs);
	} while (likely(!stopped));

	/* The lanes that stopped took no run, so they are counted on the idle one. */
	for (unsigned int left = stopped; left; left &= left - 1)
		batch->taken[batch->nr_rounds - 1][__builtin_ctz(left)] = IDLE_RUN_INDEX;
	batch->turn = turn;
	return stopped;
}

avx2 unsigned int batch_avx2_run(struct batch_avx2 *batch, const struct runs *runs)
{
	return batch->logs ? run_rounds(batch, runs, true) : run_rounds(batch, runs, false);
}

#else

bool batch_avx2_supported(void)
{
	return false;
}

void batch_avx2_peek(struct lane_group *group, const struct runs *runs)
{
	(void)group;
	(void)runs;
	__builtin_trap();
}

unsigned int batch_avx2_run(struct batch_avx2 *batch, const struct runs *runs)
{
	(void)avx2;
	(void)runs;
	__builtin_trap();
}

#endif
