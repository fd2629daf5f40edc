# SPDX-License-Identifier: GPL-2.0
# The virtual PT machine. It builds its own parts, into its cache.

# What an installed ptmod-vm needs, from this folder.
MACHINE_FILES := $(patsubst selftests/machine/%,%,$(wildcard $(addprefix selftests/machine/,\
	ptmod-vm setup protocol.h debug.config guest/* plugin/* ptlog/* setup.d/* vm.d/*)))

# Through the environment and unexpanded, so that the shell in the machine gets it as it was typed.
vm: export PTMOD_VM_COMMAND = $(value CMD)
vm: export PTMOD_VM_KARGS = $(value KARGS)
unexport CMD KARGS
vm: all
	$(Q)selftests/machine/ptmod-vm $(if $(PROFILE),--profile $(PROFILE)) \
		$(if $(KERNEL),--kernel $(KERNEL)) $(if $(value KARGS),--kargs "$$PTMOD_VM_KARGS") \
		$(if $(UNKIND),--unkind $(UNKIND)) $(VMFLAGS) -c "$$PTMOD_VM_COMMAND"

.PHONY: vm

# On the host it reads the logs that ptmod-vm --log keeps.
$(B)/ptlog: $(wildcard selftests/machine/ptlog/*) selftests/machine/protocol.h
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(BASE_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.c,$^)

test-programs: $(B)/ptlog

BARE_OBJS := $(patsubst %.c,$(B)/%.o,$(wildcard selftests/machine/bare/*.c))

$(BARE_OBJS): $(B)/%.o: %.c $(wildcard selftests/machine/bare/*.h) selftests/machine/plugin/hardware.h
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) $(BASE_CFLAGS) -O2 -g -c -o $@ $<

$(B)/selftests/machine/libipt_tool: $(filter-out %/model.o,$(BARE_OBJS))
$(patsubst %.c,$(B)/%,$(wildcard selftests/machine/*_test.c)): \
	$(filter %/hardware.o %/model.o,$(BARE_OBJS))

# The model's header comes with QEMU.
$(B)/lint/selftests/machine/plugin/%.tidy: TIDY_FLAGS += \
	-isystem $(shell selftests/machine/setup qemu)/include \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags glib-2.0))
