# SPDX-License-Identifier: GPL-2.0
# Userspace builds into build/. The module's rules are in Kbuild.

VERSION := 0.1.0
SOVERSION := 0
B := build

PTMOD_CORPUS ?= $(abspath ../shared/corpus)
export PTMOD_CORPUS

CFLAGS ?= -O2 -g
# A newer compiler's warning must not stop a user's build. It does fail the tests.
WERROR ?= $(if $(filter test% lint% fuzz%,$(MAKECMDGOALS)),-Werror)
export WERROR
WARNINGS := -Wall -Wextra $(WERROR) -Wshadow -Wmissing-prototypes -Wstrict-prototypes
BASE_CFLAGS := -std=gnu11 -pthread -D_GNU_SOURCE -DPTMOD_VERSION='"$(VERSION)"' $(WARNINGS)
PUBLIC_INCLUDES := -Ilib/include
PRIVATE_INCLUDES := $(PUBLIC_INCLUDES) -Ilib -I.
LIBS := -lipt -lZydis -lkdumpfile -ldw -lelf -llzma -lzstd -lz -liberty -lm -pthread

Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-7s %s\n' $(1) $(2))

all:

# Set-up comes first, as the other files ask the programs that it installs.
include scripts/setup.mk

# Each part keeps its rules beside its code.
include lib/rules.mk userspace/rules.mk userspace/ptmod-vm/rules.mk $(wildcard kmod/rules.mk)
include $(filter-out scripts/setup.mk,$(sort $(wildcard scripts/*.mk))) selftests/rules.mk
include $(sort $(wildcard selftests/*/rules.mk))

$(LIB_OBJS) $(TOOL_OBJS): | $(B)/.libraries

clean:
	rm -rf $(B)

.PHONY: all clean
.DELETE_ON_ERROR:
