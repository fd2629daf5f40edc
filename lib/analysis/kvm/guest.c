// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The flow is decoded in step with the tracepoints. Its time is coarser than theirs, so it may be
 * some exits ahead: each thread remembers its last few, and the address picks among them.
 */
#include "analysis/kvm/guest.h"
#include "analysis/thread_code.h"

#define NR_RECENT 16
#define SEGMENT_ALIGNMENT 16
#define REAL_MODE_LIMIT 0x110000

struct vm_exit {
	uint64_t ip, tsc;
	struct ptmod_context context;
};

struct vcpu {
	struct vm_exit last; /* its latest step in the guest, without an address */
	struct vm_exit recent[NR_RECENT];
	uint64_t nr_exits;
};

struct guest {
	struct ptmod_trace *trace;
	struct ptmod_flow *flow;
	const struct ptmod_step *step; /* the first that lies ahead, or NULL */
	bool ended;
	VEC(struct vcpu) vcpus;
	struct map vcpu_index;
};

int guest_open(struct guest **result, struct ptmod_trace *trace,
	       const struct ptmod_decode_opts *opts, struct ptmod_error *err)
{
	const struct ptmod_trace_info *info = ptmod_trace_info(trace);
	struct guest *guest;

	if (!info->trace_bytes)
		return error_set(
			err, -ENODATA,
			"%s holds no trace of the guest; record with ptdump record --vm, or try --by guest-ip",
			info->name);
	guest = calloc(1, sizeof(*guest));
	*result = guest;
	if (!guest)
		return error_nomem(err);
	guest->trace = trace;
	return ptmod_flow_open(&guest->flow, trace, opts, err);
}

static struct vcpu *find_vcpu(struct guest *guest, int32_t tid)
{
	uint64_t *number = map_insert(&guest->vcpu_index, tid, 0);

	if (!number || (!*number && vec_push(&guest->vcpus, (struct vcpu){ 0 })))
		return NULL;
	if (!*number)
		*number = guest->vcpus.len;
	return &guest->vcpus.at[*number - 1];
}

static int take_step(struct guest *guest, const struct ptmod_step *step)
{
	const struct ptmod_context *context = step->context;
	const struct ptmod_event *event = step->event;
	struct vcpu *vcpu;

	if (!context->guest)
		return 0;
	vcpu = find_vcpu(guest, context->tid);
	if (!vcpu)
		return -ENOMEM;
	vcpu->last = (struct vm_exit){ 0, step->tsc, *context };
	if (event &&
	    (event->type == PTMOD_EVENT_INTERRUPT || event->type == PTMOD_EVENT_ASYNC_DISABLED))
		vcpu->recent[vcpu->nr_exits++ % NR_RECENT] =
			(struct vm_exit){ event->ip, step->tsc, *context };
	return 0;
}

static int advance(struct guest *guest, uint64_t tsc, struct ptmod_error *err)
{
	while (!guest->ended && (!guest->step || guest->step->tsc <= tsc)) {
		int status;

		if (guest->step && take_step(guest, guest->step))
			return error_nomem(err);
		status = ptmod_flow_next(guest->flow, &guest->step, err);
		if (status < 0)
			return status;
		guest->ended = !status;
	}
	return 0;
}

/* The tracepoint's address is within the code segment, and the trace's includes its base. */
static bool is_in_real_mode_at(const struct vm_exit *vm_exit, uint64_t ip)
{
	return ip <= UINT16_MAX && ip < vm_exit->ip && vm_exit->ip < REAL_MODE_LIMIT &&
	       (vm_exit->ip - ip) % SEGMENT_ALIGNMENT == 0;
}

static struct vm_exit find_exit(const struct vcpu *vcpu, uint64_t ip)
{
	for (uint64_t age = 1; age <= min_u64(vcpu->nr_exits, NR_RECENT); age++) {
		const struct vm_exit *one = &vcpu->recent[(vcpu->nr_exits - age) % NR_RECENT];

		if (one->ip == ip || (age == 1 && is_in_real_mode_at(one, ip)))
			return *one;
	}
	return (struct vm_exit){ ip, vcpu->last.tsc, vcpu->last.context };
}

static const struct ptmod_function *function_at(struct ptmod_trace *trace,
						const struct vm_exit *vm_exit)
{
	struct ptmod_step step = { .context = &vm_exit->context, .tsc = vm_exit->tsc };
	struct thread_code code = { .trace = trace };
	uint32_t mapping;

	if (!vm_exit->context.guest)
		return NULL;
	thread_code_set(&code, &step);
	thread_code_bytes(&code, vm_exit->ip, 1, &mapping);
	return ptmod_function_at(trace, mapping, vm_exit->ip);
}

int guest_locate(struct guest *guest, int32_t tid, const struct kvm_event *exit,
		 const struct ptmod_function **function, struct ptmod_error *err)
{
	int status = advance(guest, ptmod_trace_ns_to_tsc(guest->trace, exit->time), err);
	const struct vcpu *vcpu = find_vcpu(guest, tid);
	struct vm_exit vm_exit;

	if (status || !vcpu)
		return status ?: error_nomem(err);
	vm_exit = find_exit(vcpu, exit->ip);
	*function = function_at(guest->trace, &vm_exit);
	return 0;
}

const struct ptmod_totals *guest_totals(struct guest *guest)
{
	return ptmod_flow_totals(guest->flow);
}

void guest_close(struct guest *guest)
{
	if (!guest)
		return;
	if (guest->flow)
		ptmod_flow_close(guest->flow);
	vec_free(&guest->vcpus);
	map_free(&guest->vcpu_index);
	free(guest);
}
