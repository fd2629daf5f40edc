// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * One look-up for each branch packet with the TNTs before it. All other packets go through items.c.
 *
 * A segment is taken whole or not at all: its runs are logged, and count only once the next PSB+
 * has confirmed the flow. So this reports no gap, and the slow path can always start afresh.
 * It does not follow time, and so runs only where no code and no result depends on that.
 */
#include "decode/engine/edge_path.h"
#include "decode/engine/edge_walk.h"
#include "decode/engine/fast_path.h"

#define KEY_TNTS 4

/* The inner loop reads a key's TNTs, and a word after the opcode of each of two packets. */
#define END_MARGIN 32

/* The log is counted when it has this many runs, and has room for as many more. */
#define LOG_STEP 4096

#define OPCODE_EXTENDED 0x02
#define OPCODE_PSBEND 0x2302
#define PACKET_MODE_64 0x0199

#define IP_FORMS(opcode, kind)                                                           \
	[PTMOD_IP_LOW_16 << IP_FORM_SHIFT |                                              \
		(opcode)] = { 0xffff, PLACE_OF_KIND(kind) },                             \
		[PTMOD_IP_LOW_32 << IP_FORM_SHIFT | (opcode)] = { 0xffffffff,            \
								  PLACE_OF_KIND(kind) }, \
		[PTMOD_IP_SIGNED_48 << IP_FORM_SHIFT | (opcode)] = { TAG_MASK,           \
								     PLACE_OF_KIND(kind) }

/* By first byte. The longer forms can make an address that has no tag, so they are not here. */
static const struct branch_form {
	uint64_t sent;
	uint64_t kind;
} forms[256] = {
	IP_FORMS(OPCODE_TIP, PLACE_BRANCH),
	IP_FORMS(OPCODE_PGE, PLACE_ENABLE),
	IP_FORMS(OPCODE_PGD, PLACE_DISABLE),
	[OPCODE_PGD] = { 0, PLACE_OF_KIND(PLACE_DISABLE_NO_IP) },
};

static always_inline unsigned int branch_size(unsigned int opcode)
{
	return opcode >> 4 | 1;
}

struct pass {
	struct edge_path *path;
	struct slow_path *slow;
	struct edge_map *map;
	struct items items; /* its own; the segment is all the trace that is left */
	struct image_query query;
	uint64_t views; /* as in a place */
	uint64_t place;
	bool is_cut; /* the last packet is */

	/* What the segments so far come to. */
	const uint8_t *confirmed;
	size_t nr_confirmed; /* of the log */
	uint64_t first_ip; /* of the first PSB+ */
};

void edge_path_fini(struct edge_path *path)
{
	edge_runs_fini(&path->runs);
	vec_free(&path->log);
	*path = (struct edge_path){ 0 };
}

static uint64_t place_at(const struct pass *pass, enum place_kind kind, uint64_t ip)
{
	return pass->views | PLACE_OF_KIND(kind) | (ip & TAG_MASK);
}

/* The runs may take half as much again as the code. */
static bool is_full(const struct edge_path *path, const struct code_cache *code)
{
	return edge_runs_bytes(&path->runs) > code->ceiling / 2;
}

static noinline const struct edge_run *add_run(struct pass *pass, uint64_t start, uint64_t end,
					       uint32_t tnts)
{
	const struct code_cache *code = pass->slow->exec.emitter.code;

	/* The inner loop takes any bytes for a key. None that is stored has another packet in it. */
	for (uint32_t rest = tnts; rest; rest >>= 8) {
		if ((uint8_t)rest == OPCODE_EXTENDED)
			return NULL;
	}
	if ((end && !place_kind(end)) || is_full(pass->path, code) || code_cache_is_full(code))
		return NULL;
	return edge_walk(&pass->path->runs, pass->map, pass->slow,
			 (struct edge_key){ start, end, tnts });
}

/* Takes known runs up to @stop. Returns false, with the key, where it meets none. */
static noinline bool take_known_runs(struct pass *pass, const uint8_t *stop,
				     struct edge_key *missing)
{
	uint64_t place = pass->place, last = pass->views | (pass->items.last_ip & TAG_MASK);
	uint32_t *log = pass->path->log.at + pass->path->log.len;
	struct edge_run *table = pass->path->runs.table.at;
	unsigned int shift = pass->path->runs.shift;
	const uint8_t *at = pass->items.at;
	struct edge_key key = { 0 };

	while (at < stop) {
		uint64_t word = load_le(at, 8), odd = word & 0x0101010101, ip;
		const struct edge_run *run;
		unsigned int bits, opcode;

		if (!odd) {
			key = (struct edge_key){ place, 0, word };
			run = edge_runs_probe(table, shift, key);
			if (unlikely(!run->start))
				break;
			*log++ = run->list;
			place = run->next;
			at += KEY_TNTS;
			continue;
		}
		bits = __builtin_ctzll(odd);
		opcode = (uint8_t)(word >> bits);
		ip = last ^ ((last ^ load_le(at + bits / 8 + 1, 8)) & forms[opcode].sent);
		key = (struct edge_key){ place, ip | forms[opcode].kind,
					 word & (odd ^ (odd - 1)) >> 1 };
		run = edge_runs_probe(table, shift, key);
		if (unlikely(!run->start))
			break;
		*log++ = run->list;
		place = key.end;
		last = ip;
		at += bits / 8 + branch_size(opcode);
		/* A call out of the filter and its return: nothing lies between the two. */
		if (opcode == (PTMOD_IP_SIGNED_48 << IP_FORM_SHIFT | OPCODE_PGD) &&
		    *at == (PTMOD_IP_SIGNED_48 << IP_FORM_SHIFT | OPCODE_PGE)) {
			last ^= (last ^ load_le(at + 1, 8)) & TAG_MASK;
			place = last | PLACE_OF_KIND(PLACE_ENABLE);
			at += 7;
		}
	}
	pass->path->log.len = log - pass->path->log.at;
	pass->place = place;
	pass->items.last_ip = tag_to_ip(last);
	pass->items.at = at;
	*missing = key;
	return at >= stop;
}

/* Takes runs from the last bytes, on a copy that has a margin. A cut packet leads past the end. */
static bool take_last_runs(struct pass *pass, struct edge_key *missing)
{
	struct items *items = &pass->items;
	const uint8_t *at = items->at;
	size_t size = items->segment.end - at;
	uint8_t copy[2 * END_MARGIN];
	bool done;

	memset(copy, OPCODE_EXTENDED, sizeof(copy));
	items->at = memcpy(copy, at, size);
	done = take_known_runs(pass, copy + size, missing);
	pass->is_cut = items->at > copy + size;
	items->at = at + min_u64(items->at - copy, size);
	return done;
}

/* Takes runs, new ones too, up to a packet that is not routine. */
static bool take_runs(struct pass *pass)
{
	struct items *items = &pass->items;

	while (items->at < items->segment.end && *items->at != OPCODE_EXTENDED) {
		size_t left = items->segment.end - items->at;
		struct edge_key key;
		bool done;

		if (vec_reserve(&pass->path->log, LOG_STEP))
			return false;
		/* It comes before each TIP.PGE that follows a PSB+, and here changes nothing. */
		if (left > 2 && load_le(items->at, 2) == PACKET_MODE_64 &&
		    forms[items->at[2]].kind && pass->slow->exec.mode == 64) {
			items->at += 2;
			continue;
		}
		if (left > END_MARGIN)
			done = take_known_runs(
				pass, items->at + min_u64(left - END_MARGIN, LOG_STEP), &key);
		else
			done = take_last_runs(pass, &key);
		if (!done && !add_run(pass, key.start, key.end, key.tnts))
			break;
	}
	return !pass->is_cut;
}

/* This and the other take_*() calls return false if the slow path must have the segment. */
static bool take_run(struct pass *pass, uint32_t tnts, uint64_t end)
{
	const struct edge_runs *runs = &pass->path->runs;
	const struct edge_run *run = edge_runs_probe(runs->table.at, runs->shift,
						     (struct edge_key){ pass->place, end, tnts });

	if (!run->start)
		run = add_run(pass, pass->place, end, tnts);
	if (!run || vec_push(&pass->path->log, run->list))
		return false;
	pass->place = run->next;
	return true;
}

static bool take_branch(struct pass *pass, enum place_kind kind, uint64_t ip)
{
	if (!ip_has_tag(ip) || !take_run(pass, 0, place_at(pass, kind, ip)))
		return false;
	pass->place = place_at(pass, kind, ip);
	return true;
}

/* @bits are under a stop bit. They go as the short TNTs that would hold them. */
static bool take_bits(struct pass *pass, uint64_t bits)
{
	for (unsigned int left = 63 - __builtin_clzll(bits); left;) {
		unsigned int count = min_u64(left, 6);

		left -= count;
		if (!take_run(pass, ((bits >> left & ((1u << count) - 1)) | 1u << count) << 1, 0))
			return false;
	}
	return true;
}

/* The views are part of every place, so the state may change only in ways that keep them. */
static bool take_change(struct pass *pass, const struct state_change *change)
{
	const struct exec_context *exec = &pass->slow->exec;
	struct image_query *query = &pass->query;
	struct image_context context;

	if (change->mode && change->mode != exec->mode)
		return false;
	if (!change->has_cr3 && !change->has_vmcs)
		return true;
	if (change->has_cr3) {
		query->cr3 = change->cr3;
		query->guest = change->guest;
	}
	if (change->has_vmcs)
		query->vmcs = change->vmcs;
	image_resolve(exec_context_cache(exec)->image, query, &context);
	return !memcmp(context.spaces, exec->resolved.spaces, sizeof(context.spaces));
}

static bool take_async(struct pass *pass, const struct item *item)
{
	if (!take_branch(pass, PLACE_ASYNC, item->ip) || !ip_has_tag(item->to))
		return false;
	pass->place =
		place_at(pass, item->type == ITEM_ASYNC ? PLACE_BRANCH : PLACE_DISABLE, item->to);
	return true;
}

static bool take_in_passing(struct pass *pass, enum place_kind kind, uint64_t ip)
{
	return !place_is_traced(pass->place) ||
	       (ip_has_tag(ip) && take_run(pass, 0, place_at(pass, kind, ip)));
}

static bool take_item(struct pass *pass, const struct item *item)
{
	if (pass->items.pending_mode || pass->items.context.item_size ||
	    !take_change(pass, &item->change))
		return false;
	switch (item->type) {
	case ITEM_TNT:
		return take_bits(pass, item->value);
	case ITEM_TIP:
		return take_branch(pass, PLACE_BRANCH, item->to);
	case ITEM_ENABLE:
		return take_branch(pass, PLACE_ENABLE, item->to);
	case ITEM_DISABLE:
		return take_branch(pass, item->has_to ? PLACE_DISABLE : PLACE_DISABLE_NO_IP,
				   item->to);
	case ITEM_ASYNC:
	case ITEM_ASYNC_DISABLE:
		return take_async(pass, item);
	case ITEM_PTWRITE:
		return (item->ip || !item->has_ip) &&
		       take_in_passing(pass, PLACE_PTWRITE, item->ip);
	case ITEM_PAGING:
		return take_in_passing(pass, PLACE_PAGING, 0);
	case ITEM_VMCS:
		return take_in_passing(pass, PLACE_VMCS, 0);
	case ITEM_NOTE:
		return !item->has_ip;
	default:
		return false;
	}
}

/* The place in the confirmed log just past the last run in which something happened, or 0. */
static size_t end_of_last_move(const struct pass *pass)
{
	size_t end = pass->nr_confirmed;

	while (end && pass->path->log.at[end - 1] == EDGE_LIST_IDLE)
		end--;
	return end;
}

/* The last run stays in the log, as its last edge counts only if more follows. */
static void count_log(struct pass *pass)
{
	size_t end = end_of_last_move(pass);
	uint32_t *log = pass->path->log.at;

	if (end) {
		edge_runs_count(&pass->path->runs, log, end - 1);
		log[0] = log[end - 1];
	}
	pass->path->log.len = pass->nr_confirmed = !!end;
}

static void confirm(struct pass *pass, const uint8_t *end)
{
	pass->confirmed = end;
	pass->nr_confirmed = pass->path->log.len;
	if (pass->nr_confirmed >= LOG_STEP)
		count_log(pass);
}

/* As psb_find() has it: of more pairs than a PSB has, the last are the PSB. */
static bool is_at_psb(const struct items *items)
{
	const uint64_t pairs = 0x8202820282028202;
	const uint8_t *at = items->at;

	return items->segment.end - at >= PSB_SIZE + 2 && load_le(at, 8) == pairs &&
	       load_le(at + 8, 8) == pairs && load_le(at + PSB_SIZE, 2) != (uint16_t)pairs;
}

static bool repeats_idle_header(const struct pass *pass)
{
	const struct edge_path *path = pass->path;
	const struct items *items = &pass->items;

	return path->idle_header_size && path->idle_header_views == pass->views &&
	       !place_is_traced(pass->place) &&
	       (size_t)(items->segment.end - items->at) >= path->idle_header_size &&
	       !memcmp(items->at, path->idle_header, path->idle_header_size);
}

static bool read_header(struct pass *pass, struct item *header)
{
	struct items *items = &pass->items;
	const uint8_t *psb = items->at, *end = items->segment.end;

	items_enter(items, &(struct segment){ psb, end, end, 0 }, header);
	if (header->type != ITEM_PSB || !take_change(pass, &header->change))
		return false;
	/* Erratum BDM70 can leave an address that does not count; an OVF can cut a PSB+ short. */
	if (!items->last_ip && !header->has_ip && !header->change.has_cr3 &&
	    !header->change.has_vmcs && load_le(items->at - 2, 2) == OPCODE_PSBEND &&
	    (size_t)(items->at - psb) <= sizeof(pass->path->idle_header)) {
		pass->path->idle_header_size = items->at - psb;
		pass->path->idle_header_views = pass->views;
		memcpy(pass->path->idle_header, psb, items->at - psb);
	}
	return ip_has_tag(header->ip) && ip_has_tag(items->last_ip);
}

/* Ends a segment, and begins the next. */
static bool take_header(struct pass *pass)
{
	struct image_query query = pass->query;
	const uint8_t *psb = pass->items.at;
	struct item header;

	if (repeats_idle_header(pass)) {
		pass->items.at += pass->path->idle_header_size;
		pass->items.last_ip = 0;
	} else {
		if (!read_header(pass, &header) ||
		    (place_is_traced(pass->place) &&
		     (!header.has_ip || !take_branch(pass, PLACE_PSB, header.ip))))
			return false;
		pass->place =
			place_at(pass, header.has_ip ? PLACE_BRANCH : PLACE_DISABLE, header.ip);
	}
	pass->slow->exec.query = query;
	confirm(pass, psb);
	return true;
}

/* The TNTs before a packet that is not routine. */
static bool take_last_tnts(struct pass *pass)
{
	struct items *items = &pass->items;
	uint32_t tnts = 0;

	for (int i = 0;
	     i < KEY_TNTS && items->at < items->segment.end && packet_is_tnt_8(*items->at); i++)
		tnts |= (uint32_t)*items->at++ << 8 * i;
	return take_run(pass, tnts, 0);
}

/* Takes what lies ahead, whatever it is. Returns false at the end too. */
static bool take_any(struct pass *pass)
{
	struct items *items = &pass->items;
	const uint8_t *end = items->segment.end;
	struct item item;

	if (items->at == end) {
		confirm(pass, end);
		return false;
	}
	if (is_at_psb(items))
		return take_header(pass);
	if (packet_is_tnt_8(*items->at))
		return take_last_tnts(pass);
	if (end - items->at > END_MARGIN && filler_size(items->at)) {
		items->at += filler_size(items->at);
		return true;
	}
	items_next(items, &item);
	if (item.type != ITEM_BAD && item.type != ITEM_END)
		return take_item(pass, &item) && ip_has_tag(items->last_ip);

	/* To these items a PSB is bad, as they were told of no segment's end. */
	items->at = items->segment.begin + item.offset;
	return !items->pending_mode && (items->at == end || is_at_psb(items));
}

static bool can_start(const struct slow_path *slow)
{
	const struct exec_context *exec = &slow->exec;
	const struct ptmod_decode_opts *opts = exec->emitter.opts;

	if (opts->engine != PTMOD_ENGINE_FAST || opts->from_tsc || opts->to_tsc != UINT64_MAX ||
	    opts->pid || opts->tid || opts->vm || opts->vcpu_plus_one || opts->cr3 || opts->side)
		return false;
	/* An open gap may grow in the next segment. */
	return !exec->emitter.gap.open && !slow->distrust_next_header &&
	       !((exec->views[0] | exec->views[1]) >> PLACE_VIEW_BITS) &&
	       image_next_change(exec_context_cache(exec)->image, 0) == UINT64_MAX;
}

static int renew_runs(struct edge_path *path, const struct code_cache *code)
{
	if (path->runs.table.at && path->flushes == code->flushes && !is_full(path, code))
		return 0;
	path->flushes = code->flushes;
	path->idle_header_size = 0;
	return edge_runs_reset(&path->runs);
}

size_t edge_path_run(struct edge_path *path, struct slow_path *slow, struct edge_map *map,
		     const uint8_t *bytes, size_t size)
{
	const uint32_t *views = slow->exec.views;
	struct pass pass = { .path = path,
			     .slow = slow,
			     .map = map,
			     .items = { .context = { .skz84 = slow->items.errata.skz84,
						     .skd007 = slow->items.errata.skd007 },
					.errata = slow->items.errata,
					.timing = slow->items.timing },
			     .query = slow->exec.query,
			     .views = (uint64_t)(views[0] << PLACE_VIEW_BITS | views[1])
				      << PLACE_VIEWS_SHIFT,
			     .confirmed = bytes };

	if (!can_start(slow) || renew_runs(path, slow->exec.emitter.code))
		return 0;
	path->log.len = 0;
	pass.items.at = bytes;
	pass.items.segment = (struct segment){ bytes, bytes + size, bytes + size, 0 };
	pass.place = place_at(&pass, PLACE_DISABLE, 0);
	if (!is_at_psb(&pass.items) || !take_header(&pass))
		return 0;
	pass.first_ip = tag_to_ip(pass.place);
	while (take_runs(&pass) && take_any(&pass))
		;

	count_log(&pass);
	if (pass.nr_confirmed) {
		edge_map_arrive(map, pass.first_ip);
		edge_runs_settle(&path->runs, map);
		edge_runs_finish(&path->runs, path->log.at[0], map);
	}
	return pass.confirmed - bytes;
}
