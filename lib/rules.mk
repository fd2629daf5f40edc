# SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause

OBJCOPY ?= objcopy

LIB_SRCS := $(sort $(shell find lib -name '*.c'))
ifeq ($(filter x86_64-%,$(shell $(CC) -dumpmachine)),)
LIB_SRCS := $(filter-out lib/capture/relocate/%,$(LIB_SRCS))
endif
LIB_OBJS := $(LIB_SRCS:%.c=$(B)/%.o)

all: $(B)/libptmod.so $(B)/libptmod.a

$(B)/lib/%.o: lib/%.c
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) $(BASE_CFLAGS) $(PRIVATE_INCLUDES) -fPIC -fvisibility=hidden \
		$(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(B)/lib/export/html.o: $(wildcard lib/export/viewer/*)

$(B)/libptmod.so.$(SOVERSION): $(LIB_OBJS) lib/libptmod.map
	$(call say,LD,$@)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(@F) -Wl,--no-undefined \
		-Wl,--version-script=lib/libptmod.map -o $@ $(LIB_OBJS) $(LIBS)

$(B)/libptmod.so: $(B)/libptmod.so.$(SOVERSION)
	$(Q)ln -sf $(<F) $@

# One object with the internal names made local, so that they cannot clash with a program's.
$(B)/libptmod.a: $(LIB_OBJS)
	$(call say,AR,$@)
	$(Q)$(LD) -r --force-group-allocation -o $(B)/libptmod.o $^
	$(Q)$(OBJCOPY) --localize-hidden $(B)/libptmod.o
	$(Q)rm -f $@ && $(AR) rcs $@ $(B)/libptmod.o

-include $(LIB_OBJS:.o=.d)
