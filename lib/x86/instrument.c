// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Plans the PTWRITEs. A forward analysis finds the registers that the decoder knows on every path
 * to each unit, and a unit writes those that it needs and lacks.
 *
 * That alone would write a loop's base register on every pass, as the path into the loop lacks it.
 * So a register can be pinned where paths meet: those that lack it then write it on their way in.
 * A pin is kept if it lowers the estimated number of writes that run.
 *
 * Nothing is taken as known after a call. Relying on the ABI there would give wrong addresses
 * after a longjmp or a switch of stacks.
 */
#include <math.h>
#include <stdlib.h>

#include "x86/instrument.h"
#include "x86/mem_writes.h"
#include "x86/mem_op.h"

#define NEVER (1u << 31) /* as an input: no register makes this known */
#define MAX_RESULTS 4
#define FREQUENCY_SWEEPS 40
#define QUICK_SWEEPS 6
#define QUICK_STEPS_PER_UNIT 32
#define SEARCH_STEPS (40 << 20) /* for each function; a huge one gets only its hottest pins */

/* What a unit does, in terms of the registers at its start. */
struct unit_effect {
	uint32_t needs, changes;
	uint32_t result_inputs[MAX_RESULTS];
	uint8_t results[MAX_RESULTS];
	uint8_t nr_results;
	bool scans, goes_away;
};

struct node {
	struct unit_effect does;
	uint32_t learns;
	uint32_t next, target; /* its edges */
	uint32_t nr_sources;
	bool entry, fixed, heads_loop;
	double frequency, taken; /* @taken is the share that goes to @target */

	uint32_t wanted; /* registers that may yet go into an address */
	uint32_t pinned;
	uint32_t known; /* at its start, before it writes any */
};

struct graph {
	struct node *nodes;
	uint32_t first, end; /* of the function at hand */
	struct effect_cache *cache; /* or NULL; with one, the plan is a quick one */
};

static uint32_t inputs_of(const uint32_t *inputs, uint32_t registers)
{
	uint32_t all = 0;

	for (; registers; registers &= registers - 1)
		all |= inputs[__builtin_ctz(registers)];
	return all;
}

static void forget(uint32_t *inputs, uint32_t registers)
{
	for (; registers; registers &= registers - 1)
		inputs[__builtin_ctz(registers)] = NEVER;
}

/* inputs[r] is the set of registers, at the unit's start, that the value of r is made from. */
static void trace_inputs(struct unit_effect *does, uint32_t *inputs, const struct mem_insn *insn)
{
	for (const struct mem_op *op = insn->ops; op < insn->ops + insn->nr_ops; op++) {
		uint32_t needs = inputs_of(inputs, op->needs);

		if (op->code <= MEM_ACCESS_SCAN && !(needs & NEVER))
			does->needs |= needs;
		else if (op->code == MEM_FORGET)
			forget(inputs, op->imm);
		else if (op->code == MEM_LEARN || op->code >= MEM_SUM)
			inputs[op->to] = needs;
		does->scans |= op->code == MEM_ACCESS_SCAN;
	}
}

/* A result that finds no room counts as unknown, which can only cost a write. */
static void keep_results(struct unit_effect *does, const uint32_t *inputs)
{
	for (unsigned int reg = 0; reg <= MEM_FS; reg++) {
		if (inputs[reg] == MEM_BIT(reg))
			continue;
		does->changes |= MEM_BIT(reg);
		if (inputs[reg] & NEVER || does->nr_results == MAX_RESULTS)
			continue;
		does->results[does->nr_results] = reg;
		does->result_inputs[does->nr_results++] = inputs[reg];
	}
}

static struct unit_effect find_effect(const struct ptmod_unit *unit)
{
	bool opaque = unit->flags & PTMOD_UNIT_OPAQUE;
	uint32_t inputs[MEM_NR_REGISTERS];
	enum mem_flow flow = MEM_FLOW_ON;
	struct unit_effect does = { 0 };
	struct mem_insn insn;

	for (unsigned int reg = 0; reg < MEM_NR_REGISTERS; reg++)
		inputs[reg] = MEM_BIT(reg);
	/* What follows a branch in a unit is padding, unless the unit is opaque. */
	for (size_t at = 0; at < unit->size && flow == MEM_FLOW_ON; at += insn.length) {
		if (!mem_translate(&insn, unit->code + at, unit->size - at, 0, 64)) {
			opaque = true;
			break;
		}
		trace_inputs(&does, inputs, &insn);
		flow = insn.flow;
	}
	if (opaque || flow == MEM_FLOW_CALL)
		forget(inputs, MEM_WRITABLE);
	keep_results(&does, inputs);
	does.goes_away = flow == MEM_FLOW_AWAY && !opaque;
	return does;
}

/* Most instructions recur, and Zydis takes a thousand of its own for each. */
static struct unit_effect effect_of(struct effect_cache *cache, const struct ptmod_unit *unit)
{
	uint64_t key[2] = { 0, (uint64_t)unit->size << 56 }, *index;

	if (!cache || !unit->size || unit->size >= sizeof(key) || unit->flags & PTMOD_UNIT_OPAQUE)
		return find_effect(unit);
	memcpy(key, unit->code, unit->size);
	index = map_insert(&cache->indices, key[0], key[1]);
	if (index && !*index && !vec_push(&cache->effects, find_effect(unit)))
		*index = cache->effects.len;
	return index && *index ? cache->effects.at[*index - 1] : find_effect(unit);
}

void effect_cache_free(struct effect_cache *cache)
{
	map_free(&cache->indices);
	vec_free(&cache->effects);
}

static void summarize(struct node *node, const struct ptmod_unit *unit, struct effect_cache *cache)
{
	node->does = effect_of(cache, unit);
	node->entry = unit->flags & PTMOD_UNIT_ENTRY;
	node->fixed = unit->flags & PTMOD_UNIT_FIXED;
	node->does.needs = node->fixed ? 0 : (node->does.needs | unit->before) & MEM_WRITABLE;
	node->next = node->does.goes_away ? PTMOD_UNIT_NONE : unit->next;
	node->target = unit->target;
	node->learns = node->does.scans ? MEM_BIT(MEM_RCX) : 0;
}

static always_inline uint32_t known_after(const struct node *node)
{
	uint32_t before = node->known | node->does.needs;
	uint32_t after = (before & ~node->does.changes) | node->learns;

	for (unsigned int i = 0; i < node->does.nr_results; i++) {
		if (!(node->does.result_inputs[i] & ~before))
			after |= MEM_BIT(node->does.results[i]);
	}
	return after;
}

/* True if the unit now knows less, and the sweep that is at @from has passed it. */
static bool meet(struct graph *graph, uint32_t from, uint32_t to, uint32_t known)
{
	struct node *node;

	if (to == PTMOD_UNIT_NONE)
		return false;
	node = &graph->nodes[to];
	known = node->known & (known | node->pinned);
	if (known == node->known)
		return false;
	node->known = known;
	return to <= from;
}

/* Returns the number of steps that it took. */
static uint64_t find_known(struct graph *graph)
{
	uint64_t steps = 0;
	bool again = true;

	for (uint32_t i = graph->first; i < graph->end; i++)
		graph->nodes[i].known = graph->nodes[i].entry ? 0 : MEM_WRITABLE;
	for (; again; steps += graph->end - graph->first) {
		again = false;
		for (uint32_t i = graph->first; i < graph->end; i++) {
			const struct node *node = &graph->nodes[i];
			uint32_t known = known_after(node);

			again |= meet(graph, i, node->next, known);
			again |= meet(graph, i, node->target, known);
		}
	}
	return steps;
}

static uint32_t owed_to(const struct graph *graph, const struct node *node, uint32_t to)
{
	if (to == PTMOD_UNIT_NONE || !graph->nodes[to].pinned)
		return 0;
	return graph->nodes[to].pinned & ~known_after(node);
}

static uint32_t writes_before(const struct graph *graph, const struct node *node)
{
	return (node->does.needs & ~node->known) | owed_to(graph, node, node->target);
}

static uint32_t writes_after(const struct graph *graph, const struct node *node)
{
	return (owed_to(graph, node, node->next) & ~owed_to(graph, node, node->target)) |
	       node->learns;
}

/* The estimated number of writes that run, or infinity if one has no place to go. */
static double cost(const struct graph *graph)
{
	double total = 0;

	for (uint32_t i = graph->first; i < graph->end; i++) {
		const struct node *node = &graph->nodes[i];
		uint32_t before = writes_before(graph, node), after = writes_after(graph, node);

		if (!before && !after)
			continue;
		if ((before && node->fixed) ||
		    owed_to(graph, node, node->target) & node->does.changes)
			return INFINITY;
		total += node->frequency * (__builtin_popcount(before) +
					    (1 - node->taken) * __builtin_popcount(after));
	}
	return total;
}

static uint32_t wanted_at(const struct graph *graph, uint32_t index)
{
	return index == PTMOD_UNIT_NONE ? 0 : graph->nodes[index].wanted;
}

/* A backward analysis, like liveness. Only registers that are wanted are worth a pin. */
static void find_wanted(struct graph *graph)
{
	for (bool again = true; again;) {
		again = false;
		for (uint32_t i = graph->end; i-- > graph->first;) {
			struct node *node = &graph->nodes[i];
			uint32_t later =
				wanted_at(graph, node->next) | wanted_at(graph, node->target);
			uint32_t wanted = node->does.needs | (later & ~node->does.changes);

			for (unsigned int j = 0; j < node->does.nr_results; j++) {
				if (later & MEM_BIT(node->does.results[j]))
					wanted |= node->does.result_inputs[j];
			}
			again |= wanted != node->wanted;
			node->wanted = wanted;
		}
	}
}

/* Compilers lay the likely path out in a line, and a branch back is mostly a loop. */
static double share_taken(const struct node *node, uint32_t index)
{
	if (node->target == PTMOD_UNIT_NONE)
		return 0;
	if (node->next == PTMOD_UNIT_NONE)
		return 1;
	return node->target <= index ? 0.85 : 0.25;
}

/* Gives each entry a weight of one, and follows the shares that flow along each edge. */
static int estimate_frequencies(struct graph *graph)
{
	double *inflow = calloc(graph->end - graph->first + 1, sizeof(*inflow));

	if (!inflow)
		return -ENOMEM;
	for (uint32_t i = graph->first; i < graph->end; i++) {
		graph->nodes[i].taken = share_taken(&graph->nodes[i], i);
		inflow[i - graph->first] = graph->nodes[i].entry;
	}
	for (unsigned int sweep = 0; sweep < (graph->cache ? QUICK_SWEEPS : FREQUENCY_SWEEPS);
	     sweep++) {
		for (uint32_t i = graph->first; i < graph->end; i++) {
			struct node *node = &graph->nodes[i];
			double weight = inflow[i - graph->first];

			inflow[i - graph->first] = 0;
			node->frequency += weight;
			if (node->next != PTMOD_UNIT_NONE)
				inflow[node->next - graph->first] += weight * (1 - node->taken);
			if (node->target != PTMOD_UNIT_NONE)
				inflow[node->target - graph->first] += weight * node->taken;
		}
	}
	free(inflow);
	return 0;
}

static int hottest_first(const void *one, const void *other, void *arg)
{
	uint32_t a = *(const uint32_t *)one, b = *(const uint32_t *)other;
	const struct node *nodes = arg;

	if (nodes[a].frequency != nodes[b].frequency)
		return nodes[a].frequency > nodes[b].frequency ? -1 : 1;
	return compare_u64(a, b);
}

/* Tries to pin each register that a unit wants and lacks. Returns the steps that it took. */
static uint64_t try_pins(struct graph *graph, struct node *node, double *best)
{
	uint32_t candidates = node->wanted & ~node->known;
	uint64_t steps = 0;

	if (!candidates)
		return 0;
	for (; candidates; candidates &= candidates - 1) {
		uint32_t pin = candidates & -candidates;
		double trial;

		node->pinned |= pin;
		steps += find_known(graph);
		trial = cost(graph);
		if (trial < *best * (1 - 1e-9))
			*best = trial;
		else
			node->pinned &= ~pin;
	}
	return steps + find_known(graph);
}

/* Greedy: the hottest places where paths meet go first, for as long as the steps last. */
static int search_pins(struct graph *graph)
{
	uint32_t *merges = calloc(graph->end - graph->first, sizeof(*merges));
	uint64_t most = graph->cache ?
				QUICK_STEPS_PER_UNIT * (uint64_t)(graph->end - graph->first) :
				SEARCH_STEPS;
	uint64_t steps = find_known(graph);
	double best = cost(graph);
	size_t nr_merges = 0;

	if (!merges)
		return -ENOMEM;
	for (uint32_t i = graph->first; i < graph->end; i++) {
		const struct node *node = &graph->nodes[i];

		if (node->nr_sources > 1 && !node->entry && (node->heads_loop || !graph->cache))
			merges[nr_merges++] = i;
	}
	qsort_r(merges, nr_merges, sizeof(*merges), hottest_first, graph->nodes);
	for (size_t i = 0; i < nr_merges && steps < most; i++)
		steps += try_pins(graph, &graph->nodes[merges[i]], &best);
	free(merges);
	return 0;
}

static int plan_function(struct graph *graph, struct ptmod_unit *units)
{
	find_wanted(graph);
	if (estimate_frequencies(graph) || search_pins(graph))
		return -ENOMEM;
	for (uint32_t i = graph->first; i < graph->end; i++) {
		units[i].before = writes_before(graph, &graph->nodes[i]);
		units[i].after |= writes_after(graph, &graph->nodes[i]);
	}
	return 0;
}

/* reach[i] is the last unit that an edge joins to unit i, in either direction. */
static void add_edge(struct node *nodes, uint32_t *reach, uint32_t from, uint32_t to)
{
	if (to == PTMOD_UNIT_NONE)
		return;
	nodes[to].nr_sources++;
	nodes[to].heads_loop |= to <= from;
	reach[from] = max_u64(reach[from], to);
	reach[to] = max_u64(reach[to], from);
}

/* A run of units that no edge leaves is planned alone, which keeps each search small. */
static int plan_all(struct graph *graph, uint32_t *reach, struct ptmod_unit *units, uint32_t count)
{
	struct node *nodes = graph->nodes;

	for (uint32_t i = 0; i < count; i++)
		summarize(&nodes[i], &units[i], graph->cache);
	for (uint32_t i = 0; i < count; i++) {
		/* A call that ends a function does not return into the next. */
		if (nodes[i].next != PTMOD_UNIT_NONE && nodes[nodes[i].next].entry &&
		    nodes[i].does.changes == MEM_WRITABLE)
			nodes[i].next = PTMOD_UNIT_NONE;
		add_edge(nodes, reach, i, nodes[i].next);
		add_edge(nodes, reach, i, nodes[i].target);
	}
	for (uint32_t i = 0; i < count; i++) {
		nodes[i].entry |= !nodes[i].nr_sources;
		graph->end = max_u64(graph->end, max_u64(reach[i], i) + 1);
		if (graph->end > i + 1)
			continue;
		if (plan_function(graph, units))
			return -ENOMEM;
		graph->first = graph->end;
	}
	return 0;
}

int instrument_plan(struct ptmod_unit *units, uint32_t count, struct effect_cache *cache,
		    uint32_t *assumed)
{
	struct graph graph = { calloc(count + 1, sizeof(*graph.nodes)), .cache = cache };
	uint32_t *reach = calloc(count + 1, sizeof(*reach));
	int status = graph.nodes && reach ? plan_all(&graph, reach, units, count) : -ENOMEM;

	for (uint32_t i = 0; assumed && !status && i < count; i++)
		assumed[i] = graph.nodes[i].known & graph.nodes[i].wanted;
	free(reach);
	free(graph.nodes);
	return status;
}

int ptmod_instrument_plan(struct ptmod_unit *units, size_t nr_units, struct ptmod_error *err)
{
	if (nr_units >= PTMOD_UNIT_NONE)
		return error_set(err, -E2BIG, "too many units; plan one function at a time");
	for (size_t i = 0; i < nr_units; i++) {
		if ((units[i].next >= nr_units && units[i].next != PTMOD_UNIT_NONE) ||
		    (units[i].target >= nr_units && units[i].target != PTMOD_UNIT_NONE))
			return error_set(
				err, -EINVAL,
				"unit %zu leads to one that is not there; use PTMOD_UNIT_NONE", i);
	}
	return instrument_plan(units, nr_units, NULL, NULL) ? error_nomem(err) : 0;
}

size_t ptmod_instrument_code(uint32_t registers, uint8_t *code)
{
	uint8_t *end = code;

	/* RCX goes first, as it must come right after a scan. */
	for (unsigned int i = 0; i < MEM_FS; i++) {
		unsigned int reg = i ^ MEM_RCX;
		const uint8_t ptwrite[] = {
			MEM_REGISTER_PREFIX, 0xf3, 0x48 | reg >> 3, 0x0f, 0xae, 0xe0 | (reg & 7),
		};

		if (registers & MEM_BIT(reg))
			end = mempcpy(end, ptwrite, sizeof(ptwrite));
	}
	if (registers & PTMOD_REGISTER_FS)
		end = mempcpy(end, mem_write_fs, sizeof(mem_write_fs));
	return end - code;
}
