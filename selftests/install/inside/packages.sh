#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# In a clean tree that has the packages in /given, and no checkout.
# shellcheck source=selftests/tap.sh
. /given/tap.sh

apt_get() {
	DEBIAN_FRONTEND=noninteractive apt-get -qy --no-install-recommends "$@"
}

as_user() {
	setpriv --reuid=user --regid=user --clear-groups env HOME=/home/user "$@"
}

check "the packages install" apt_get install /given/*.deb linux-headers-amd64 || done_testing
like "DKMS has built the module" "$(dkms status)" '^ptmod.*: installed'
module=$(echo /lib/modules/*/updates/dkms/ptmod.ko*)

useradd -m user
cd /home/user || exit
cp /usr/share/common-licenses/GPL-2 text
like "ptdump check points to the machine, or finds PT" "$(as_user ptdump check 2>&1)" 'ptmod-vm|modprobe'
check "a user records in the machine, with the module that DKMS built" \
	as_user ptmod-vm --module "$module" -- ptdump record -- gzip -k text
like "it decodes there, with the machine's own module" \
	"$(as_user ptmod-vm -- ptdump top --self -n 0 2>&1)" ' _dl_start|malloc|__libc_start_main'
like "and outside, without a gap" "$(as_user ptdump stat --json)" '"gaps": ?0'

# shellcheck disable=SC2046
check "an example builds with pkg-config alone" \
	cc -o example /given/example.c $(pkg-config --cflags --libs libptmod)
like "and counts as ptdump does" "$(ptdump stat --json)" \
	"\"instructions\": ?$(./example trace.ptm || echo failed)[,}]"
check "ptmod-cc builds it too" ptmod-cc cc -o example /given/example.c -lptmod
check "the manual and completion are there" ls /usr/share/man/man1/ptdump-record.1.gz \
	/usr/share/man/man1/ptmod-vm.1.gz /usr/share/bash-completion/completions/ptdump \
	/usr/share/zsh/vendor-completions/_ptmod /usr/share/doc/ptmod/recording.md

apt_get install udev >/dev/null 2>&1
groupadd ptmod
cp /usr/share/ptmod/60-ptmod.rules /etc/udev/rules.d
# shellcheck disable=SC2016
is "the udev rule gives the devices to its group" "$(as_user ptmod-vm -c '
	for device in /sys/class/*/ptrace*; do udevadm test "$device" >/dev/null 2>&1; done
	stat -c "%G %a" /dev/ptrace /dev/ptrace1' 2>&1 | xargs)" 'ptmod 660 ptmod 660'

like "a package with another ptdump conflicts" "$(apt_get -s install python3-tables)" '^Remv ptmod '
check "the packages are purged" apt_get purge ptmod ptmod-vm ptmod-dkms libptmod0 libptmod-dev
is "and leave nothing" "$(find /usr /var/lib/dkms -name '*ptmod*' -o -name 'ptdump*' ! -name '*.h')" ""
done_testing
