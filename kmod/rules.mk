# SPDX-License-Identifier: GPL-2.0
# ptmod.ko, for the running kernel or for KDIR. Without kernel headers, `make` leaves it out.

KDIR ?= /lib/modules/$(shell uname -r)/build

# The kernel's build takes its compiler flags from the kernel, and none of ours.
kbuild = env -u CFLAGS -u CPPFLAGS -u LDFLAGS $(MAKE) -s MAKEOVERRIDES= -C $(KDIR) M=$(CURDIR)

ptmod.ko: Kbuild $(wildcard kmod/*.[ch]) $(wildcard uapi/*.h)
	$(call say,KBUILD,$@)
	$(Q)test -e $(KDIR)/Makefile || { \
		echo "No kernel headers in $(KDIR): install linux-headers-$$(uname -r), or set KDIR." >&2; \
		exit 1; }
	$(Q)+$(kbuild) modules

ifneq ($(and $(wildcard $(KDIR)/Makefile),$(filter x86_64,$(shell uname -m))),)
all: ptmod.ko
endif

clean: clean-module
clean-module:
	$(Q)rm -f ptmod.ko ptmod.o ptmod.mod ptmod.mod.[co] .module-common.o Module.symvers \
		modules.order .*.cmd kmod/*.o kmod/.*.cmd kmod/.*.d

.PHONY: clean-module
