# SPDX-License-Identifier: GPL-2.0
obj-m := ptmod.o
ptmod-y := $(addprefix kmod/, main.o caps.o cpu.o power.o pmi.o pages.o topa.o ring.o span.o \
	config.o trace.o task.o task_work.o probes.o filter.o locate.o freeze.o breakpoint.o kvm.o \
	control_dev.o ring_dev.o)

ccflags-y := -I$(src) '-Dpr_fmt(fmt)=KBUILD_MODNAME ": " fmt'

# Stable kernels backport interface changes, so ask the headers and not the version number.
ptmod-have = $(shell grep -qs '$(2)' $(3) && echo -DHAVE_$(1))
ptmod-have-in = $(call ptmod-have,$(1),$(2),$(srctree)/$(3))
ptmod-features := \
	$(call ptmod-have-in,CLASS_OWNER,define class_create.owner,include/linux/device/class.h) \
	$(call ptmod-have-in,EXIT_GROUP_DEAD,bool group_dead,include/trace/events/sched.h) \
	$(call ptmod-have-in,U64_CLONE_FLAGS,u64 clone_flags,include/trace/events/task.h) \
	$(call ptmod-have-in,SYSCORE_DATA,struct syscore {,include/linux/syscore_ops.h) \
	$(call ptmod-have-in,VM_FLAGS_MOD,vm_flags_mod,include/linux/mm.h) \
	$(call ptmod-have-in,CPUID_API,cpuid_count,arch/x86/include/asm/cpuid/api.h) \
	$(call ptmod-have-in,WRMSRQ,wrmsrq_safe,arch/x86/include/asm/msr.h) \
	$(call ptmod-have,TASK_WORK_ADD,\<task_work_add\>,$(objtree)/Module.symvers)
ccflags-y += $(ptmod-features)
