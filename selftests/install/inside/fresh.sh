#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# In a clean tree that has git, make and /given/ptmod.git.
# shellcheck source=selftests/tap.sh
. /given/tap.sh

# make_well TARGET...: what went wrong is in a failed check, or at the end of a long output.
make_well() {
	run make "$@"
	is "make $1" "$status" 0 || diag "$(grep -A 8 'not ok' "$tmp/out"
		tail -n 20 "$tmp/out" "$tmp/err")"
}

cd /root || exit
is "there is no compiler yet" "$(command -v cc gcc)" ""
git config --global safe.directory '*'
check "git clone" git clone file:///given/ptmod.git ptmod
cd ptmod || exit

make_well demo
like "the demo shows named calls" "$(cat "$tmp/out")" 'Perl_'
make_well test T="$(cat /given/tests)"
diag "$(tail -n 1 "$tmp/out")"
like "tests ran" "$(tail -n 1 "$tmp/out")" '^[1-9][0-9]* passed, 0 failed'
is "the checkout is still clean" "$(git status --short)" ""
make_well install

cd /root || exit
rm -rf ptmod
check "with the checkout gone, the installed ptdump records" ptmod-vm -- ptdump record -- ls
like "and decodes" "$(ptmod-vm -- ptdump stat --json)" '"instructions": ?[0-9]{5}'
# shellcheck disable=SC2046
check "an example builds with pkg-config alone" \
	cc -o example /given/example.c $(pkg-config --cflags --libs libptmod)
like "and runs" "$(./example trace.ptm)" '^[0-9]{5}'
done_testing
