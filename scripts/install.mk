# SPDX-License-Identifier: GPL-2.0

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib

# The module belongs to the system, so `make install` leaves it out of any other prefix.
INSTALL_MODULE := $(and $(filter /usr /usr/local,$(PREFIX)),$(wildcard $(KDIR)/Makefile))
installer = B='$(B)' VERSION=$(VERSION) SOVERSION=$(SOVERSION) LIBS='$(LIBS)' KDIR='$(KDIR)' \
	DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' LIBDIR='$(LIBDIR)' MACHINE_FILES='$(MACHINE_FILES)' \
	scripts/install

install: all
	$(Q)$(installer) add files $(if $(INSTALL_MODULE),module)

uninstall:
	$(Q)$(installer) remove files $(if $(INSTALL_MODULE),module)

install-module: ptmod.ko
	$(Q)$(installer) add module

uninstall-module:
	$(Q)$(installer) remove module

# dpkg-buildpackage writes into the tree and beside it, so it gets a copy.
deb:
	$(Q)rm -rf $(B)/deb && mkdir -p $(B)/deb/ptmod
	$(Q)tar -c --exclude=./build --exclude=./.git . | \
		tar -x --no-same-owner -C $(B)/deb/ptmod
	$(Q)cd $(B)/deb/ptmod && env -u MAKEFLAGS -u MAKELEVEL -u DESTDIR -u CFLAGS \
		dpkg-buildpackage --build=binary --no-sign --pre-clean --jobs=$(JOBS)
	$(Q)rm -rf $(B)/deb/ptmod
	@ls $(B)/deb/*.deb

.PHONY: install uninstall install-module uninstall-module deb
