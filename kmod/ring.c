// SPDX-License-Identifier: GPL-2.0
/*
 * Makes and frees rings, accepts their tails, and decides when to wake their readers.
 *
 * Making and freeing sleep. The rest runs inside span.c, on the ring's CPU with TraceEn clear and
 * perhaps in an NMI. Other CPUs read the tails, the counters and ring->low without a lock, which
 * is why those are written with WRITE_ONCE().
 */
#include <linux/sched/mm.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "pages.h"
#include "ring.h"
#include "task.h"
#include "topa.h"
#include "trace.h"

/*
 * Of a ring on demand, this much does not count as locked memory. perf has a like allowance for
 * each CPU; without one, the usual limit of 8 MiB would leave a large machine no usable rings.
 */
#define RING_UNLOCKED_SIZE (SZ_512K + SZ_256K + PAGE_SIZE)

/* Any context that may wake a task. */
void ptmod_ring_wake(struct ptmod_ring *ring)
{
	wait_queue_head_t *reader;

	/* Pairs with kfree_rcu() in reader_free(). */
	rcu_read_lock();
	reader = READ_ONCE(ring->reader);
	if (reader)
		wake_up_interruptible(reader);
	rcu_read_unlock();
}

/* An NMI, or a probe under the scheduler's locks, leaves this to an interrupt. */
static void ring_wake(struct irq_work *work)
{
	struct ptmod_ring *ring = container_of(work, struct ptmod_ring, wake_work);
	unsigned long flags;

	local_irq_save(flags);
	/* Set by span_request_hold() in an NMI, which can come again at any point here. */
	if (READ_ONCE(ring->hold_due)) {
		WRITE_ONCE(ring->hold_due, false);
		if (ptmod_this_ring(ring->trace) && ring->task)
			ptmod_task_work_request(ring->task, PTMOD_TASK_WORK_HOLD);
	}
	local_irq_restore(flags);
	ptmod_ring_wake(ring);
}

static size_t ring_records_size(const struct ptmod_config *config)
{
	return config->nr_records * sizeof(struct ptmod_record);
}

/* Return: the bytes that one ring takes, but for its tables. */
u64 ptmod_ring_footprint(const struct ptmod_config *config)
{
	return config->ring_size + ring_records_size(config) + PAGE_SIZE;
}

static int ring_alloc_buffers(struct ptmod_ring *ring, struct ptmod_refusal *refusal)
{
	const struct ptmod_config *config = &ring->trace->config;
	struct mem_cgroup *old = set_active_memcg(ring->trace->memcg);
	int err = ptmod_topa_alloc(&ring->topa, config->ring_size, ring->cpu, refusal);

	if (!err)
		err = ptmod_pages_alloc(&ring->record_pages, ring_records_size(config), 0,
					ring->cpu, refusal);
	set_active_memcg(old);
	if (err) {
		ptmod_pages_free(&ring->record_pages);
		ptmod_topa_free(&ring->topa);
	}
	return err;
}

/**
 * ptmod_ring_populate() - give a ring its memory, unless it has it
 * @ring: the ring
 * @refusal: set if a limit is in the way
 *
 * Any task may call this, on any CPU. The trace's creator pays.
 *
 * Return: 0 or a negative errno.
 */
int ptmod_ring_populate(struct ptmod_ring *ring, struct ptmod_refusal *refusal)
{
	int err = 0;

	if (mutex_lock_killable(&ring->memory_lock))
		return -EINTR;
	if (!ring->has_memory) {
		err = ring_alloc_buffers(ring, refusal);
		ring->records = ring->record_pages.address;
		/* span_ask_for_memory() reads it. An attempt for each switch would be too many. */
		if (err == -ENOMEM)
			WRITE_ONCE(ring->retry_at, (jiffies + HZ) | 1);
		/* Pairs with the acquire in ptmod_ring_has_memory(). */
		smp_store_release(&ring->has_memory, !err);
	}
	mutex_unlock(&ring->memory_lock);
	return err;
}

/* RLIMIT_MEMLOCK is charged now for all that the ring may come to take. */
static int ring_alloc(struct ptmod_ring *ring, struct ptmod_refusal *refusal)
{
	const struct ptmod_config *config = &ring->trace->config;
	bool on_demand = config->flags & PTMOD_F_ON_DEMAND;
	u64 locked = ptmod_ring_footprint(config);
	int err;

	if (on_demand)
		locked -= min_t(u64, locked, RING_UNLOCKED_SIZE);
	err = ptmod_memlock_charge(&ring->memlock, locked >> PAGE_SHIFT, refusal);
	if (!err)
		err = ptmod_pages_alloc(&ring->control_page, PAGE_SIZE, 0, ring->cpu, refusal);
	if (err)
		return err;

	ring->record_mask = config->nr_records - 1;
	ring->control = ring->control_page.address;
	ring->control->abi_version = PTMOD_ABI_VERSION;
	ring->control->cpu = ring->cpu;
	ring->control->data_size = config->ring_size;
	ring->control->nr_records = config->nr_records;
	ring->control->record_size = sizeof(struct ptmod_record);
	if (on_demand)
		return 0;
	return ptmod_ring_populate(ring, refusal) ?:
		       ptmod_memlock_charge(&ring->memlock, ring->topa.tables.count, refusal);
}

/**
 * ptmod_ring_create() - allocate a ring for one CPU
 * @trace: its trace, to which it takes a reference
 * @caps: of the CPU
 * @refusal: set if a limit is in the way
 *
 * The ring stays blocked until cpu.c gives it the hardware. With PTMOD_F_ON_DEMAND, it has no
 * memory until ptmod_ring_populate().
 *
 * Return: the ring, with one reference, or an ERR_PTR().
 */
struct ptmod_ring *ptmod_ring_create(struct ptmod_trace *trace, const struct ptmod_caps *caps,
				     struct ptmod_refusal *refusal)
{
	struct ptmod_ring *ring;
	int err;

	ring = kzalloc_node(sizeof(*ring), GFP_KERNEL_ACCOUNT, cpu_to_node(caps->cpu));
	if (!ring)
		return ERR_PTR(-ENOMEM);
	kref_init(&ring->kref);
	kref_get(&trace->kref);
	ring->trace = trace;
	ring->cpu = caps->cpu;
	ring->blocked = PTMOD_CAUSE_HOTPLUG;
	ring->topa.single = !(caps->flags & PTMOD_CPU_MULTI_TOPA);
	init_irq_work(&ring->wake_work, ring_wake);
	mutex_init(&ring->memory_lock);
	INIT_LIST_HEAD(&ring->node);

	err = ring_alloc(ring, refusal);
	if (err) {
		ptmod_ring_put(ring);
		return ERR_PTR(err);
	}
	return ring;
}

static void ring_free(struct kref *kref)
{
	struct ptmod_ring *ring = container_of(kref, struct ptmod_ring, kref);

	irq_work_sync(&ring->wake_work);
	ptmod_pages_free(&ring->control_page);
	ptmod_pages_free(&ring->record_pages);
	ptmod_topa_free(&ring->topa);
	ptmod_memlock_refund(&ring->memlock);
	ptmod_trace_put(ring->trace);
	kfree(ring);
}

/**
 * ptmod_ring_put() - drop a reference to a ring
 * @ring: the ring
 *
 * The last one frees it, and sleeps. Pages that are mapped stay until they are unmapped.
 */
void ptmod_ring_put(struct ptmod_ring *ring)
{
	kref_put(&ring->kref, ring_free);
}

static void ring_accept_tail(u64 *tail, const u64 *claimed, u64 head)
{
	/* Pairs with the reader's release: it is done with all that lies below. */
	u64 value = smp_load_acquire(claimed);

	/* A tail that goes back, or past the head, would move the STOP entry out of its lap. */
	if (value > *tail && value <= head)
		WRITE_ONCE(*tail, value);
}

/* A flight recorder has no reader to wait for: all that is written counts as read. */
static void ring_read_tails(struct ptmod_ring *ring)
{
	if (ptmod_ring_overwrites(ring)) {
		ring->data_tail = ring->topa.head;
		ring->record_tail = ring->record_head;
		return;
	}
	ring_accept_tail(&ring->data_tail, &ring->control->data_tail, ring->topa.head);
	ring_accept_tail(&ring->record_tail, &ring->control->record_tail, ring->record_head);
}

/**
 * ptmod_ring_has_records() - tell whether there is room for records
 * @ring: the ring
 * @count: how many
 *
 * Return: whether they fit, by the tail as last accepted.
 */
bool ptmod_ring_has_records(const struct ptmod_ring *ring, unsigned int count)
{
	return ptmod_ring_has_memory(ring) &&
	       ring->record_head + count <= ring->record_tail + ring->record_mask + 1;
}

/* One record for all the gaps that had no room for their own. Their tasks are not known. */
static void ring_report_lost(struct ptmod_ring *ring)
{
	struct ptmod_record *record = ptmod_ring_add(ring, PTMOD_RECORD_LOST, ring->lost_cause);

	record->pid = PTMOD_PID_UNKNOWN;
	record->tid = PTMOD_PID_UNKNOWN;
	record->lost.count = ring->unreported;
	record->lost.since_tsc = ring->unreported_tsc;
	ring->unreported = 0;
}

/**
 * ptmod_ring_add_gap() - report that trace is lost from here on
 * @ring: the ring
 * @cause: why
 *
 * An open span has its last record reserved. Any other GAP leaves one record free, so that a LOST
 * record can always be written when the trace stops.
 */
void ptmod_ring_add_gap(struct ptmod_ring *ring, enum ptmod_cause cause)
{
	WRITE_ONCE(ring->control->gaps, ++ring->gaps);
	if (ring->open || (!ring->unreported && ptmod_ring_has_records(ring, 2))) {
		ptmod_ring_add(ring, PTMOD_RECORD_GAP, cause);
		return;
	}
	if (!ring->unreported++)
		ring->unreported_tsc = rdtsc();
	ring->lost_cause = cause;
	WRITE_ONCE(ring->control->lost_cause, cause);
	WRITE_ONCE(ring->control->lost_records, ++ring->lost_records);
}

static void ring_wake_reader(struct ptmod_ring *ring)
{
	if (ring->data_woken == ring->topa.head && ring->record_woken == ring->record_head)
		return;
	ptmod_ring_publish(ring);
	/* For ring_wants_draining(): poll() must not promise more than is published. */
	smp_store_release(&ring->data_woken, ring->topa.head);
	/* Likewise. */
	smp_store_release(&ring->record_woken, ring->record_head);
	if (!ptmod_ring_overwrites(ring))
		irq_work_queue(&ring->wake_work);
}

/*
 * The skid past the last mark does not count. With the default sizes and a reader that keeps up,
 * the marks for waking and for low room then fall together, and cost one PMI instead of two.
 */
static u64 ring_next_wake(const struct ptmod_ring *ring)
{
	u64 region = ptmod_topa_region_size(&ring->topa);

	return round_down(ring->data_woken, region) +
	       round_up(ring->trace->config.watermark, region);
}

/**
 * ptmod_ring_refill() - take back the room that the reader has freed, and wake it if it is time
 * @ring: the ring
 * @wake: wake it for any byte or record at all
 */
void ptmod_ring_refill(struct ptmod_ring *ring, bool wake)
{
	const struct ptmod_config *config = &ring->trace->config;
	struct ptmod_topa *topa = &ring->topa;
	u32 record_watermark = config->nr_records / 8 * 3;
	u64 region, limit, data_low, record_low;

	if (!ptmod_ring_has_memory(ring))
		return;
	region = ptmod_topa_region_size(topa);
	ring_read_tails(ring);
	if (ring->unreported &&
	    ptmod_ring_has_records(ring, READ_ONCE(ring->trace->started) ? PTMOD_SPAN_RECORDS : 1))
		ring_report_lost(ring);

	/* STOP works on whole regions, so one that is partly unread stays out of reach. */
	limit = round_down(ring->data_tail + config->ring_size, region);
	data_low = limit - round_up(config->skid, region);
	record_low = ring->record_tail + config->nr_records / 4 * 3;
	WRITE_ONCE(ring->low, topa->head >= data_low || ring->record_head >= record_low);

	if (wake || ring->low || topa->head >= ring_next_wake(ring) ||
	    ring->record_head >= ring->record_woken + record_watermark)
		ring_wake_reader(ring);

	ptmod_topa_mark(topa, ring_next_wake(ring), data_low, limit);
	ring->data_due = min(topa->interrupt, data_low);
	ring->record_due = min(ring->record_woken + record_watermark, record_low);
}
