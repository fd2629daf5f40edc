// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Looks code up in the image. An answer is reused only for the same context, within the time for
 * which the image gave it, and while the image's generation stays the same.
 */
#include <ptmod/symbols.h>

#include "analysis/thread_code.h"
#include "recording/trace.h"

void thread_code_set(struct thread_code *place, const struct ptmod_step *step)
{
	const struct ptmod_context *who = step->context;
	const struct image_query *last = &place->query;
	uint64_t generation = image_generation(place->trace->image);

	if (generation != place->generation)
		*place = (struct thread_code){ .trace = place->trace, .generation = generation };
	place->tsc = step->tsc;
	if (place->resolved && who->pid == last->pid && who->tid == last->tid &&
	    who->stream == last->stream && who->cr3 == last->cr3 && who->vmcs == last->vmcs &&
	    who->guest == last->guest && step->tsc < place->context.valid_until)
		return;
	place->query = (struct image_query){
		.tsc = step->tsc,
		.offset = step->event ? step->event->offset : last->offset,
		.cr3 = who->cr3,
		.vmcs = who->vmcs,
		.stream = who->stream,
		.pid = who->pid,
		.tid = who->tid,
		.guest = who->guest,
	};
	image_resolve(place->trace->image, &place->query, &place->context);
	place->resolved = true;
}

static void find_code(struct thread_code *place, uint64_t ip, struct image_code *code)
{
	image_code(place->trace->image, place->context.spaces[is_kernel_address(ip)], ip,
		   place->tsc, code);
}

const uint8_t *thread_code_bytes(struct thread_code *place, uint64_t ip, size_t size,
				 uint32_t *mapping)
{
	uint32_t space = place->context.spaces[is_kernel_address(ip)];
	struct image_code *code = &place->code;

	if (!code->bytes || space != place->code_space || ip < code->first || ip > code->last ||
	    place->tsc < code->valid_from || place->tsc >= code->valid_until) {
		find_code(place, ip, code);
		place->code_space = space;
	}
	*mapping = code->mapping;
	return code->bytes && code->last - ip >= size - 1 ? code->bytes + (ip - code->first) : NULL;
}

/* What is writable may have changed since it was loaded, so the file's bytes prove nothing. */
static const char *constant_of(struct thread_code *place, uint32_t number, uint64_t address,
			       size_t *size)
{
	const struct ptmod_mapping *mapping = ptmod_mapping_get(place->trace, number);
	struct ptmod_bytes bytes;

	if (!mapping || ptmod_object_bytes(mapping->object, address - mapping->bias, &bytes) ||
	    bytes.writable)
		return NULL;
	*size = bytes.size;
	return (const char *)bytes.bytes;
}

/* Only code is mapped in a trace. An object's constants lie just after its code, or just before. */
const char *thread_code_constant(struct thread_code *place, uint32_t mapping, uint64_t address,
				 size_t *size)
{
	const char *constant = constant_of(place, mapping, address, size);
	struct image_code hole, neighbour;

	if (constant)
		return constant;
	find_code(place, address, &hole);
	if (hole.mapping)
		return constant_of(place, hole.mapping, address, size);
	find_code(place, hole.first - 1, &neighbour);
	constant = constant_of(place, neighbour.mapping, address, size);
	if (constant)
		return constant;
	find_code(place, hole.last + 1, &neighbour);
	return constant_of(place, neighbour.mapping, address, size);
}
