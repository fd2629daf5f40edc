# SPDX-License-Identifier: GPL-2.0
# Each check of each file leaves a stamp in build/lint, so only what changed is checked again.
# F selects files and folders, CHECKS the checks.

CHECKS ?= format shell checkpatch tidy sparse
L := $(B)/lint

ifneq ($(filter lint format lint-files,$(MAKECMDGOALS)),)
LINT_FILES := $(shell find $(or $(F),.ci kmod lib packaging scripts selftests uapi userspace Documentation) \
	-type f ! -name '*.mod.c' 2>/dev/null | sed 's@^\./@@' | LC_ALL=C sort -u)
ifeq ($(LINT_FILES),)
$(error F='$(F)' names no file)
endif
LINT_C := $(filter %.c %.h,$(LINT_FILES))
LINT_SHELL := $(sort $(filter %.sh %.bash,$(LINT_FILES)) \
	$(shell awk '/^\043!.*[ \/](ba)?sh$$/ { print FILENAME } { nextfile }' $(LINT_FILES)))
LINT_KERNEL := $(shell grep -lE '^.include <linux/(module|kernel)\.h>' /dev/null $(LINT_C)) kmod/%
LINT_USER := $(filter-out $(LINT_KERNEL),$(filter %.c,$(LINT_C)))
endif

lint_format := $(patsubst %,$(L)/%.format,$(LINT_C) $(filter %.cc,$(LINT_FILES)))
lint_checkpatch := $(LINT_C:%=$(L)/%.checkpatch)
lint_shell := $(LINT_SHELL:%=$(L)/%.shell)
lint_tidy := $(LINT_USER:%=$(L)/%.tidy)
lint_sparse := $(if $(filter kmod/%.c uapi/%,$(LINT_C)),$(if $(wildcard Kbuild),$(L)/sparse))

# A folder's rules.mk can add to TIDY_FLAGS, for the stamps of its files.
TIDY_FLAGS = $(BASE_CFLAGS) $(PRIVATE_INCLUDES) -Iuserspace/ptdump -Iselftests $(CPPFLAGS)
stamp = @mkdir -p $(@D) && touch $@

$(L)/%.format: % .clang-format
	$(Q)clang-format --dry-run --Werror --ferror-limit=3 $<
	$(stamp)

$(L)/%.shell: % .shellcheckrc
	$(Q)shellcheck --format=gcc $<
	$(stamp)

# checkpatch takes types that it does not know for statements, so it reads a copy without them.
$(L)/%.checkpatch: % .checkpatch.conf
	@mkdir -p $(@D)
	$(Q)sed -E 's/\bVEC\([^)]*\)/u64/; s/\b(unsigned )?__(int128|m128i|m256i)\b/u64/g' $< >$(L)/$<
	$(Q)perl $(CHECKPATCH) $(if $(filter $(LINT_KERNEL) uapi/%,$<),,$(CHECKPATCH_USER)) \
		--file $(L)/$< >$@.log || { sed 's@^$(L)/@@' $@.log; false; }
	$(stamp)

# Advice that names helpers which only the kernel has.
CHECKPATCH_USER := $(addprefix --ignore=,ARRAY_SIZE CONST_STRUCT NEW_TYPEDEFS VOLATILE \
	PREFER_DEFINED_ATTRIBUTE_MACRO PREFER_FALLTHROUGH PREFER_KERNEL_TYPES SSCANF_TO_KSTRTO \
	NAKED_SSCANF STRCPY STRNCPY STRLCPY SYMBOLIC_PERMS ENOSYS USE_NEGATIVE_ERRNO AVOID_EXTERNS \
	STATIC_CONST_CHAR_ARRAY)

# How far the analyser follows each function. Its own default takes 15 times as long.
TIDY_DEPTH ?= -Xclang -analyzer-config -Xclang max-nodes=10000

$(L)/%.tidy: % .clang-tidy
	$(call say,TIDY,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) $(TIDY_FLAGS) -MM -MP -MT $@ -MF $@.d $<
	$(Q)clang-tidy --quiet $< -- $(TIDY_FLAGS) -fno-caret-diagnostics $(TIDY_DEPTH)
	$(stamp)

# Kbuild ignores sparse's exit status for warnings, so any line about our files fails.
$(L)/sparse: $(wildcard Kbuild kmod/*.[ch] uapi/*.h)
	$(call say,SPARSE,kmod)
	@mkdir -p $(@D)
	@rm -f $(L)/kmod/.stamp
	$(Q)userspace/ptmod-vm/setup module 6.1 $(CURDIR) $(abspath $(L))/kmod C=2 >$@.log 2>&1 || \
		{ cat $@.log; false; }
	$(Q)! grep -E '(kmod|uapi)/[^/: ]*:[0-9:]* (warning|error)' $@.log
	$(stamp)

lint-files: $(foreach check,$(CHECKS),$(lint_$(check)))

lint:
	$(Q)checkpatch=$$(userspace/ptmod-vm/setup checkpatch) && \
		$(MAKE) --no-print-directory -k -O $(PARALLEL) CHECKPATCH="$$checkpatch" lint-files
	@echo "lint: clean ($(words $(LINT_C)) C files, $(words $(LINT_SHELL)) scripts; $(CHECKS))"

format:
	$(Q)clang-format -i $(lint_format:$(L)/%.format=%) </dev/null

.PHONY: lint lint-files format
-include $(lint_tidy:=.d)
