// SPDX-License-Identifier: GPL-2.0
/*
 * Logs the system calls and traps that change, or show a change to, the code of traced processes.
 *
 * The writer need not be traced, as a debugger is not, so the probes see every system call of the
 * machine. They cannot sleep. Nobody waits for the reader: what does not fit is reported as lost.
 * log->lock is innermost, and events get their times under it.
 */
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/kdebug.h>
#include <linux/kprobes.h>
#include <linux/magic.h>
#include <linux/mman.h>
#include <linux/module.h>
#include <linux/nospec.h>
#include <linux/pid_namespace.h>
#include <linux/poll.h>
#include <linux/ptrace.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/tracepoint.h>
#include <linux/uaccess.h>
#include <linux/uio.h>
#include <linux/uprobes.h>
#include <asm/syscall.h>
#include <asm/unistd.h>
#ifdef CONFIG_IA32_EMULATION
#include <asm/unistd_32_ia32.h>
#endif
#include <trace/events/syscalls.h>

#include "compat.h"
#include "task.h"
#include "text_log.h"
#include "text_pages.h"
#include "trace.h"

#define LOG_EVENTS 8192
#define MAX_BYTES_LOGGED PAGE_SIZE /* of one write */
#define MAX_IOVECS 16

struct text_log {
	struct ptmod_trace *trace;
	struct tracepoint *sys_enter, *sys_exit;
	struct notifier_block traps;
	wait_queue_head_t readers;

	raw_spinlock_t lock; /* for the rest */
	u64 head, tail;
	u64 lost_tsc; /* of the first event that did not fit, or 0 */
	struct ptmod_text_event events[LOG_EVENTS];
};

enum call {
	CALL_NONE,
	CALL_MMAP,
	CALL_MPROTECT,
	CALL_MREMAP,
	CALL_MADVISE,
	CALL_PTRACE,
	CALL_WRITE,
	CALL_WRITEV,
	CALL_PWRITE,
	CALL_PWRITEV,
	CALL_VM_WRITEV,
	CALL_URETPROBE,
};

static const u8 calls[] = {
	[__NR_mmap] = CALL_MMAP,
	[__NR_mprotect] = CALL_MPROTECT,
	[__NR_pkey_mprotect] = CALL_MPROTECT,
	[__NR_mremap] = CALL_MREMAP,
	[__NR_madvise] = CALL_MADVISE,
	[__NR_ptrace] = CALL_PTRACE,
	[__NR_write] = CALL_WRITE,
	[__NR_writev] = CALL_WRITEV,
	[__NR_pwrite64] = CALL_PWRITE,
	[__NR_pwritev] = CALL_PWRITEV,
	[__NR_pwritev2] = CALL_PWRITEV,
	[__NR_process_vm_writev] = CALL_VM_WRITEV,
#ifdef __NR_uretprobe
	[__NR_uretprobe] = CALL_URETPROBE,
#endif
};

static const u8 ia32_calls[] = {
#ifdef CONFIG_IA32_EMULATION
	[__NR_ia32_mmap2] = CALL_MMAP,
	[__NR_ia32_mprotect] = CALL_MPROTECT,
	[__NR_ia32_pkey_mprotect] = CALL_MPROTECT,
	[__NR_ia32_mremap] = CALL_MREMAP,
	[__NR_ia32_madvise] = CALL_MADVISE,
	[__NR_ia32_ptrace] = CALL_PTRACE,
	[__NR_ia32_write] = CALL_WRITE,
	[__NR_ia32_writev] = CALL_WRITEV,
	[__NR_ia32_pwrite64] = CALL_PWRITE,
	[__NR_ia32_pwritev] = CALL_PWRITEV,
	[__NR_ia32_pwritev2] = CALL_PWRITEV,
#endif
};

/* A system call, as it begins or once it has ended. */
struct syscall {
	struct text_log *log;
	unsigned long args[6];
	long result;
	bool ended;
};

/* A write to some process's memory. */
struct poke {
	unsigned long address, length;
	const void __user *from; /* or NULL */
	const void *word; /* or NULL */
};

static void log_add(struct text_log *log, struct task_struct *owner, struct ptmod_text_event *event)
{
	unsigned long flags;
	bool urgent;
	u32 tid;

	ptmod_trace_task_ids(log->trace, owner, &event->pid, &tid);
	if (event->pid == PTMOD_PID_UNKNOWN)
		return;
	event->caller = current->pid;
	raw_spin_lock_irqsave(&log->lock, flags);
	event->tsc = rdtsc_ordered();
	if (log->lost_tsc || log->head - log->tail == LOG_EVENTS)
		log->lost_tsc = log->lost_tsc ?: event->tsc;
	else
		log->events[log->head++ % LOG_EVENTS] = *event;
	/* Every library that is loaded makes one of these, and they can wait. */
	urgent = log->head - log->tail > LOG_EVENTS / 4 ||
		 (event->type != PTMOD_TEXT_BEGIN && !(event->flags & PTMOD_TEXT_FILE));
	raw_spin_unlock_irqrestore(&log->lock, flags);
	if (urgent)
		wake_up_interruptible(&log->readers);
}

/* Under RCU. */
static bool is_traced(struct text_log *log, struct task_struct *member)
{
	struct task_struct *thread;

	if (!ptmod_follows_tasks(log->trace) || ptmod_task_find(log->trace, member))
		return true;
	if (log->trace->config.scope != PTMOD_SCOPE_THREAD)
		return false;
	for_each_thread(member, thread) {
		if (ptmod_task_find(log->trace, thread))
			return true;
	}
	return false;
}

/* Return: 1 if some of the range is executable, 0 if none is, or -EBUSY if that cannot be told. */
static int has_code(struct task_struct *task, unsigned long start, unsigned long length)
{
	struct vm_area_struct *vma;
	int found = 0;

	task_lock(task);
	if (task->mm && mmap_read_trylock(task->mm)) {
		VMA_ITERATOR(vmas, task->mm, start);

		while (!found && (vma = vma_next(&vmas)) &&
		       (vma->vm_start <= start || vma->vm_start - start < length))
			found = !!(vma->vm_flags & VM_EXEC);
		mmap_read_unlock(task->mm);
	} else if (task->mm) {
		found = -EBUSY;
	}
	task_unlock(task);
	return found;
}

static void log_mapping(const struct syscall *call, unsigned long address, unsigned long length,
			u32 flags)
{
	struct ptmod_text_event event = {
		.type = call->ended ? PTMOD_TEXT_MAPPED : PTMOD_TEXT_BEGIN,
		.address = address,
		.length = PAGE_ALIGN(length),
		.flags = flags,
	};

	if (is_traced(call->log, current))
		log_add(call->log, current, &event);
}

static bool is_executable(unsigned long protection)
{
	return protection & PROT_EXEC ||
	       (protection & PROT_READ && current->personality & READ_IMPLIES_EXEC);
}

static void on_mmap(const struct syscall *call)
{
	const unsigned long *args = call->args;
	bool of_file = !(args[3] & MAP_ANONYMOUS) && (args[3] & MAP_TYPE) == MAP_PRIVATE &&
		       !(args[2] & PROT_WRITE);

	if (is_executable(args[2]) && call->ended && !IS_ERR_VALUE(call->result))
		log_mapping(call, call->result, args[1], of_file ? PTMOD_TEXT_FILE : 0);
}

static bool poke_bytes(const struct poke *poke, unsigned long done, struct ptmod_text_event *event)
{
	if (poke->word)
		memcpy(event->bytes, poke->word, event->length);
	return poke->word || (poke->from && !copy_from_user_nofault(event->bytes, poke->from + done,
								    event->length));
}

/* The bytes are given only if they are code: the reader may have no right to the rest. */
static void log_poke(const struct syscall *call, struct task_struct *target,
		     const struct poke *poke)
{
	struct ptmod_text_event event = { .address = poke->address, .length = poke->length };
	int code = is_traced(call->log, target) ? has_code(target, poke->address, poke->length) : 0;
	u32 alone = target == current && get_nr_threads(current) == 1 ? PTMOD_TEXT_ALONE : 0;
	unsigned long length = call->result > 0 ? call->result : 0, done = 0;

	if (!code)
		return;
	event.type = call->ended ? PTMOD_TEXT_WRITTEN : PTMOD_TEXT_BEGIN;
	for (; call->ended && code > 0 && length <= MAX_BYTES_LOGGED && done < length;
	     done += event.length) {
		event.address = poke->address + done;
		event.length = min(length - done, sizeof(event.bytes));
		event.flags = PTMOD_TEXT_BYTES | alone;
		if (!poke_bytes(poke, done, &event))
			break;
		log_add(call->log, target, &event);
	}
	if (done && done == length)
		return;
	if (call->ended)
		event = (struct ptmod_text_event){ .type = PTMOD_TEXT_WRITTEN,
						   .address = poke->address + done,
						   .length = length - done };
	log_add(call->log, target, &event);
}

static void on_ptrace(struct syscall *call)
{
	struct poke poke = { call->args[2], in_ia32_syscall() ? 4 : 8, .word = &call->args[3] };
	struct task_struct *target;

	if (call->args[0] != PTRACE_POKETEXT && call->args[0] != PTRACE_POKEDATA)
		return;
	target = pid_task(find_vpid(call->args[1]), PIDTYPE_PID);
	call->result = call->result ? 0 : poke.length;
	if (target && rcu_access_pointer(target->parent) == current)
		log_poke(call, target, &poke);
}

static void on_vm_writev(struct syscall *call)
{
	struct task_struct *target = pid_task(find_vpid(call->args[0]), PIDTYPE_PID);
	const struct iovec __user *vectors = (const struct iovec __user *)call->args[3];
	struct iovec vector;

	if (!target || !call->ended || call->result <= 0)
		return;
	for (unsigned long i = 0; i < min_t(unsigned long, call->args[4], MAX_IOVECS); i++) {
		if (copy_from_user_nofault(&vector, vectors + i, sizeof(vector)))
			return;
		call->result = min_t(size_t, vector.iov_len, MAX_RW_COUNT);
		log_poke(call, target,
			 &(struct poke){ (unsigned long)vector.iov_base, call->result });
	}
}

static bool is_proc_mem(struct file *file)
{
	return file_inode(file)->i_sb->s_magic == PROC_SUPER_MAGIC && file->f_mode & FMODE_WRITE &&
	       !strcmp(file->f_path.dentry->d_name.name, "mem");
}

/* The file's private data is the address space. It is only compared, never followed. */
static void poke_users_of(const struct syscall *call, const void *mm, const struct poke *poke)
{
	struct task_struct *process, *thread;

	for_each_process(process)
	{
		for_each_thread(process, thread) {
			if (mm && READ_ONCE(thread->mm) == mm) {
				log_poke(call, thread, poke);
				break;
			}
		}
	}
}

static void on_write(const struct syscall *call, enum call kind)
{
	const unsigned long *args = call->args;
	bool plain = kind == CALL_WRITE || kind == CALL_PWRITE;
	struct file *file = fget(args[0]);
	struct poke poke = { .length = args[2] };
	loff_t position = in_ia32_syscall() ? args[3] | (u64)args[4] << 32 : args[3];

	if (!file)
		return;
	if (is_proc_mem(file)) {
		if (kind == CALL_WRITE || kind == CALL_WRITEV || position == -1)
			position = READ_ONCE(file->f_pos) - max(call->result, 0L);
		poke.address = position;
		if (plain)
			poke.from = (const void __user *)args[1];
		else
			poke.length = call->result > 0 ? call->result : PAGE_SIZE;
		poke_users_of(call, file->private_data, &poke);
	}
	fput(file);
}

/* Reads the kernel's own instructions, which the reader cannot. */
static void log_trap(struct text_log *log, enum ptmod_text_type type, unsigned long address,
		     unsigned long length)
{
	struct ptmod_text_event event = { .type = type, .address = address, .length = length };

	if (!is_traced(log, current))
		return;
	if (!copy_from_user_nofault(event.bytes, (const void __user *)address, length))
		event.flags = PTMOD_TEXT_BYTES;
	log_add(log, current, &event);
}

static void on_call(struct syscall *call, struct pt_regs *regs, enum call kind)
{
	const unsigned long *args = call->args;

	syscall_get_arguments(current, regs, call->args);
	for (unsigned int i = 0; in_ia32_syscall() && i < ARRAY_SIZE(call->args); i++)
		call->args[i] = (u32)args[i];

	/* For the lists of tasks: in newer kernels these probes can be preempted. */
	rcu_read_lock();
	switch (kind) {
	case CALL_MMAP:
		on_mmap(call);
		break;
	case CALL_MPROTECT:
		/* One that fails may have done a part. */
		if (is_executable(args[2]) && PAGE_ALIGNED(args[0]))
			log_mapping(call, args[0], args[1], 0);
		break;
	case CALL_MREMAP:
		if (call->ended && !IS_ERR_VALUE(call->result) && is_traced(call->log, current) &&
		    has_code(current, call->result, args[2]) > 0)
			log_mapping(call, call->result, args[2], 0);
		break;
	case CALL_MADVISE:
		/* A private page of a file goes back to the file's bytes. */
		if ((args[2] == MADV_DONTNEED || args[2] == MADV_DONTNEED_LOCKED) && call->ended &&
		    is_traced(call->log, current) && has_code(current, args[0], args[1]) > 0)
			log_mapping(call, args[0], args[1], 0);
		break;
	case CALL_PTRACE:
		on_ptrace(call);
		break;
	case CALL_VM_WRITEV:
		on_vm_writev(call);
		break;
	case CALL_URETPROBE:
		if (!call->ended && ptmod_mm_has_uprobes(current->mm))
			log_trap(call->log, PTMOD_TEXT_STEPPED, regs->ip & PAGE_MASK,
				 sizeof_field(struct ptmod_text_event, bytes));
		break;
	default:
		on_write(call, kind);
	}
	rcu_read_unlock();
}

static __always_inline enum call call_of(unsigned int number)
{
	const u8 *table = in_ia32_syscall() ? ia32_calls : calls;
	size_t size = in_ia32_syscall() ? ARRAY_SIZE(ia32_calls) : ARRAY_SIZE(calls);

	number &= ~__X32_SYSCALL_BIT;
	return number < size ? table[array_index_nospec(number, size)] : CALL_NONE;
}

static void probe_enter(void *log, struct pt_regs *regs, long number)
{
	enum call kind = call_of(number);

	if (kind)
		on_call(&(struct syscall){ .log = log }, regs, kind);
}

static void probe_exit(void *log, struct pt_regs *regs, long result)
{
	enum call kind = call_of(syscall_get_nr(current, regs));

	if (kind)
		on_call(&(struct syscall){ .log = log, .result = result, .ended = true }, regs,
			kind);
}

/* Nothing announces a uprobe, but it changes the flow only where it is hit. */
static int on_trap(struct notifier_block *block, unsigned long trap, void *data)
{
#ifdef CONFIG_UPROBES
	struct text_log *log = container_of(block, struct text_log, traps);
	struct pt_regs *regs = ((struct die_args *)data)->regs;
	struct uprobe_task *utask = current->utask;

	if ((trap != DIE_INT3 && trap != DIE_DEBUG) || !regs || !user_mode(regs))
		return NOTIFY_DONE;
	rcu_read_lock();
	if (trap == DIE_INT3 && ptmod_mm_has_uprobes(current->mm))
		log_trap(log, PTMOD_TEXT_BREAKPOINT, regs->ip - 1, 1);
	else if (trap == DIE_DEBUG && utask && utask->state == UTASK_SSTEP)
		log_trap(log, PTMOD_TEXT_STEPPED, utask->xol_vaddr, MAX_UINSN_BYTES);
	rcu_read_unlock();
#endif
	return NOTIFY_DONE;
}
NOKPROBE_SYMBOL(on_trap);

/* A loss comes after all that was logged before it, and logging goes on once it has been read. */
static bool log_take(struct text_log *log, struct ptmod_text_event *event)
{
	bool found = true;

	raw_spin_lock_irq(&log->lock);
	if (log->tail != log->head) {
		*event = log->events[log->tail++ % LOG_EVENTS];
	} else if (log->lost_tsc) {
		*event = (struct ptmod_text_event){ .type = PTMOD_TEXT_LOST, .tsc = log->lost_tsc };
		log->lost_tsc = 0;
	} else {
		found = false;
	}
	raw_spin_unlock_irq(&log->lock);
	return found;
}

static ssize_t log_read(struct file *file, char __user *to, size_t size, loff_t *position)
{
	struct ptmod_text_event event;
	size_t done = 0;

	if (size < sizeof(event))
		return -EINVAL;
	for (; size - done >= sizeof(event) && log_take(file->private_data, &event);
	     done += sizeof(event)) {
		if (copy_to_user(to + done, &event, sizeof(event)))
			return -EFAULT;
	}
	return done ?: -EAGAIN;
}

static __poll_t log_poll(struct file *file, poll_table *wait)
{
	struct text_log *log = file->private_data;
	bool ready;

	poll_wait(file, &log->readers, wait);
	raw_spin_lock_irq(&log->lock);
	ready = log->tail != log->head || log->lost_tsc;
	raw_spin_unlock_irq(&log->lock);
	return ready ? EPOLLIN : 0;
}

/* A first thread that has exited has no memory, while the others may. */
static struct mm_struct *traced_mm(struct text_log *log, pid_t pid)
{
	struct task_struct *process, *thread;
	struct mm_struct *mm = NULL;

	rcu_read_lock();
	process = pid_task(find_pid_ns(pid, log->trace->pid_ns), PIDTYPE_PID);
	if (process) {
		for_each_thread(process, thread) {
			mm = is_traced(log, thread) ? get_task_mm(thread) : NULL;
			if (mm)
				break;
		}
	}
	rcu_read_unlock();
	return mm;
}

static long log_ioctl(struct file *file, unsigned int number, unsigned long argument)
{
	struct ptmod_open_pages request;
	struct mm_struct *mm;
	int result;

	if (number != PTMOD_IOC_OPEN_PAGES)
		return -ENOTTY;
	result = ptmod_copy_request(&request, sizeof(request), (void __user *)argument);
	if (result)
		return result;
	mm = traced_mm(file->private_data, request.pid);
	if (!mm)
		return -ESRCH;
	result = ptmod_text_pages_open(mm);
	mmput(mm);
	return result;
}

static void log_free(struct text_log *log)
{
	if (log->sys_enter)
		tracepoint_probe_unregister(log->sys_enter, probe_enter, log);
	if (log->sys_exit)
		tracepoint_probe_unregister(log->sys_exit, probe_exit, log);
	unregister_die_notifier(&log->traps);
	tracepoint_synchronize_unregister();
	ptmod_trace_put(log->trace);
	kvfree(log);
}

static int log_release(struct inode *inode, struct file *file)
{
	log_free(file->private_data);
	return 0;
}

static const struct file_operations log_fops = {
	.owner = THIS_MODULE,
	.read = log_read,
	.poll = log_poll,
	.unlocked_ioctl = log_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.release = log_release,
};

/* The end of a call is seen whenever its beginning is, so sys_exit must come first. */
static void attach_exit(struct tracepoint *tracepoint, void *data)
{
	check_trace_callback_type_sys_exit(probe_exit);
	if (!strcmp(tracepoint->name, "sys_exit") &&
	    !tracepoint_probe_register(tracepoint, probe_exit, data))
		((struct text_log *)data)->sys_exit = tracepoint;
}

static void attach_enter(struct tracepoint *tracepoint, void *data)
{
	check_trace_callback_type_sys_enter(probe_enter);
	if (!strcmp(tracepoint->name, "sys_enter") &&
	    !tracepoint_probe_register(tracepoint, probe_enter, data))
		((struct text_log *)data)->sys_enter = tracepoint;
}

/* Return: a new descriptor for the log, or a negative errno. */
int ptmod_text_log_open(struct ptmod_trace *trace)
{
	struct text_log *log = kvzalloc(sizeof(*log), GFP_KERNEL_ACCOUNT);
	int fd = -ENOMEM;

	if (!log)
		return -ENOMEM;
	kref_get(&trace->kref);
	log->trace = trace;
	raw_spin_lock_init(&log->lock);
	init_waitqueue_head(&log->readers);
	/* Ahead of the uprobes' own, which ends the chain. */
	log->traps = (struct notifier_block){ .notifier_call = on_trap, .priority = INT_MAX };
	register_die_notifier(&log->traps);
	for_each_kernel_tracepoint(attach_exit, log);
	for_each_kernel_tracepoint(attach_enter, log);
	if (log->sys_enter && log->sys_exit)
		fd = anon_inode_getfd("[ptmod-text]", &log_fops, log, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		log_free(log);
	return fd;
}
