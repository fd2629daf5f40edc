# SPDX-License-Identifier: GPL-2.0
# Set-up runs while this file is read, so it is over before any rule starts, even under -j.

SETUP_GOALS := $(filter demo vm test test-full bench coverage fuzz abi-baseline lint format deb setup,\
	$(MAKECMDGOALS))

# Installing must also work where set-up does not, so it sets up only if it could not build.
ifneq ($(filter install,$(MAKECMDGOALS)),)
SETUP_GOALS += $(shell scripts/check-libraries $(CC) $(CPPFLAGS) 2>/dev/null || echo vm)
endif
DRY_RUN := $(findstring n,$(firstword -$(MAKEFLAGS)))

ifneq ($(strip $(SETUP_GOALS)),)
ifeq ($(NO_SETUP)$(DRY_RUN),)
$(shell scripts/setup $(SETUP_GOALS) >&2)
ifneq ($(.SHELLSTATUS),0)
$(error set-up failed)
endif
endif
endif

$(B)/.libraries:
	$(Q)scripts/check-libraries $(CC) $(CPPFLAGS)
	@mkdir -p $(@D) && touch $@

# Also fills the machine's cache, so that the tests can run offline.
setup:
	$(Q)for piece in qemu busybox kernel checkpatch; do \
		userspace/ptmod-vm/setup $$piece >/dev/null || exit; \
	done

.PHONY: setup
