# SPDX-License-Identifier: GPL-2.0
obj-m := ptmod.o

# Bottom layer first. A file uses only the symbols and headers of those that stand before it.
# Capabilities
ptmod-y := kmod/caps.o kmod/security.o kmod/config.o
# Registers
ptmod-y += kmod/msr.o kmod/pmi.o
# ToPA
ptmod-y += kmod/pages.o kmod/topa.o
# Ring
ptmod-y += kmod/trace.o kmod/task.o kmod/ring.o kmod/span.o kmod/trace_call.o
ptmod-y += kmod/task_log.o kmod/waits.o kmod/syscalls.o
# CPU
ptmod-y += kmod/cpu.o kmod/nmi.o kmod/power.o kmod/pt_mode.o
# Scope and triggers
ptmod-y += kmod/file_watch.o kmod/notice.o kmod/mappings.o
ptmod-y += kmod/go_calls.o kmod/freeze.o kmod/signal.o
ptmod-y += kmod/breakpoint.o kmod/locate.o kmod/task_work.o kmod/scope.o
ptmod-y += kmod/kvm_vm.o kmod/kvm_hold.o kmod/kvm_task.o kmod/kvm.o
ptmod-y += kmod/blackbox_changes.o kmod/blackbox_freeze.o kmod/oops.o
ptmod-y += kmod/probes.o kmod/code.o kmod/filter.o kmod/trigger.o
ptmod-y += kmod/text_pages.o kmod/text_log.o
# The kernel's code
ptmod-y += kmod/kcode_queue.o kmod/kcode_module.o kmod/kcode_bpf.o kmod/kcode_dev.o
# Devices
ptmod-y += kmod/trace_control.o kmod/blackbox.o
ptmod-y += kmod/code_dev.o kmod/ring_dev.o kmod/control_dev.o
# Loading and unloading
ptmod-y += kmod/main.o

# Kernels before 5.18 are built as C89.
ccflags-y := -std=gnu11 -Wno-declaration-after-statement -I$(src)
ccflags-y += '-Dpr_fmt(fmt)=KBUILD_MODNAME ": " fmt'

# Stable kernels backport interface changes, so ask the headers and not the version number.
ptmod-have = $(shell grep -qs '$(2)' $(3) && echo -DHAVE_$(1))
ptmod-have-in = $(call ptmod-have,$(1),$(2),$(srctree)/$(3))
ptmod-features := \
	$(call ptmod-have-in,CLASS_OWNER,define class_create.owner,include/linux/device/class.h) \
	$(call ptmod-have-in,EXIT_GROUP_DEAD,bool group_dead,include/trace/events/sched.h) \
	$(call ptmod-have-in,U64_CLONE_FLAGS,u64 clone_flags,include/trace/events/task.h) \
	$(call ptmod-have-in,SYSCORE_DATA,struct syscore {,include/linux/syscore_ops.h) \
	$(call ptmod-have-in,VM_FLAGS_MOD,vm_flags_mod,include/linux/mm.h) \
	$(call ptmod-have-in,INODE_GET_CTIME,inode_get_ctime,include/linux/fs.h) \
	$(call ptmod-have-in,MM_FLAGS_TEST,mm_flags_test,include/linux/mm.h) \
	$(call ptmod-have-in,MODULE_MEMORY,struct module_memory,include/linux/module.h) \
	$(call ptmod-have-in,ITS_PAGE_ARRAY,its_page_array,include/linux/module.h) \
	$(call ptmod-have-in,ITS_ARRAY,struct its_array,arch/x86/include/asm/module.h) \
	$(call ptmod-have-in,CPUID_API,cpuid_count,arch/x86/include/asm/cpuid/api.h) \
	$(call ptmod-have-in,WRMSRQ,wrmsrq_safe,arch/x86/include/asm/msr.h) \
	$(call ptmod-have-in,VMA_ITERATOR,VMA_ITERATOR,include/linux/mm_types.h) \
	$(call ptmod-have-in,FOLIO,struct folio {,include/linux/mm_types.h) \
	$(call ptmod-have-in,FAULT_IN_READABLE,fault_in_readable,include/linux/pagemap.h) \
	$(call ptmod-have-in,GET_KRETPROBE,get_kretprobe,include/linux/kprobes.h) \
	$(call ptmod-have-in,PANIC_NOTIFIER_H,panic_notifier_list,include/linux/panic_notifier.h) \
	$(call ptmod-have-in,MEMSLOT_BUCKETS,id_hash,include/linux/kvm_host.h) \
	$(call ptmod-have-in,GUEST_MODE_STAT,u64 guest_mode,arch/x86/include/asm/kvm_host.h) \
	$(call ptmod-have-in,SWITCH_PREV_STATE,int prev_state,include/trace/events/sched.h) \
	$(call ptmod-have-in,TASK_STATE,\<__state;,include/linux/sched.h) \
	$(call ptmod-have-in,HRTIMER_NOW_POINTER,ktime_t \*now,include/trace/events/timer.h) \
	$(call ptmod-have-in,EXCEPTIONS_H,page_fault_user,include/trace/events/exceptions.h) \
	$(call ptmod-have-in,TIMER_DELETE_SYNC,timer_delete_sync,include/linux/timer.h) \
	$(call ptmod-have-in,TEXT_POKE_SET,text_poke_set,arch/x86/include/asm/text-patching.h) \
	$(call ptmod-have-in,SET_MEMORY_ROX,set_memory_rox,arch/x86/include/asm/set_memory.h) \
	$(call ptmod-have-in,VPANIC,vpanic,include/linux/panic.h) \
	$(call ptmod-have,INT_ACTIVE_MEMCG,\<int_active_memcg\>,$(objtree)/Module.symvers) \
	$(call ptmod-have,PERF_ALLOW_KERNEL,\<perf_allow_kernel\>,$(objtree)/Module.symvers) \
	$(call ptmod-have-in,PERF_ALLOW_ATTR,perf_allow_kernel.struct,include/linux/perf_event.h) \
	$(call ptmod-have,TASK_WORK_ADD,\<task_work_add\>,$(objtree)/Module.symvers)
ccflags-y += $(ptmod-features)
ccflags-y += $(if $(filter -DHAVE_VMA_ITERATOR,$(ptmod-features)),,-include kmod/backports.h)
