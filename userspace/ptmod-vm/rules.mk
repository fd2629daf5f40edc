# SPDX-License-Identifier: GPL-2.0
# The virtual PT machine. It builds its own parts, into its cache.

# What an installed ptmod-vm needs, from this folder.
MACHINE_FILES := $(patsubst userspace/ptmod-vm/%,%,$(wildcard $(addprefix userspace/ptmod-vm/,\
	ptmod-vm setup protocol.h debug.config guest/* plugin/* ptlog/* setup.d/* vm.d/*)))

# Through the environment and unexpanded, so that the shell in the machine gets it as it was typed.
vm: export PTMOD_VM_COMMAND = $(value CMD)
vm: export PTMOD_VM_KARGS = $(value KARGS)
unexport CMD KARGS
vm: all
	$(Q)userspace/ptmod-vm/ptmod-vm $(if $(PROFILE),--profile $(PROFILE)) \
		$(if $(KERNEL),--kernel $(KERNEL)) $(if $(value KARGS),--kargs "$$PTMOD_VM_KARGS") \
		$(if $(UNKIND),--unkind $(UNKIND)) $(VMFLAGS) -c "$$PTMOD_VM_COMMAND"

.PHONY: vm

# On the host it reads the logs that ptmod-vm --log keeps.
$(B)/ptlog: $(wildcard userspace/ptmod-vm/ptlog/*) userspace/ptmod-vm/protocol.h
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(BASE_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.c,$^)

# The model's header comes with QEMU.
$(B)/lint/userspace/ptmod-vm/plugin/%.tidy: TIDY_FLAGS += \
	-isystem $(shell userspace/ptmod-vm/setup qemu)/include \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags glib-2.0))
