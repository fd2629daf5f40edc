# SPDX-License-Identifier: GPL-2.0

demo: all
ifeq ($(HOST),1)
	$(Q)$(if $(filter 0,$(shell id -u)),,sudo) scripts/demo $(CURDIR)/ptmod.ko
else
	$(Q)selftests/machine/ptmod-vm --no-module -c 'scripts/demo "$$PTMOD_KO"'
endif

.PHONY: demo
