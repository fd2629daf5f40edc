#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The model's log of a program whose instructions and accesses can be told from its source.
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"
need_model

ptlog start --comm known --memory
"$workloads/known"
like "the log has its one thread and 24 instructions" "$(ptlog threads)" '^[0-9]+ [0-9]+ 24 known$'
is "it begins at the entry point" "$(ptlog ips | head -n 1)" 0000000000401000
is "none was traced" "$(ptlog ips --traced)" ""
is "each access comes once, whole and in order" "$(ptlog mem | cut -c 28-)" "600003 1 W
600002 1 W
600001 1 W
600008 4 R
600008 4 W
600010 8 R
600010 8 W
600010 8 R
602ff8 8 W
602ff0 8 W
602ff0 8 R
600021 32 R
600000 200 R
600fa0 200 W"

head -c 100 "$PTMOD_VM_LOG" >"$tmp/cut"
fails "a cut log is refused" 1 'is damaged' ptlog ips --file "$tmp/cut"
fails "so is another file" 1 'is no log' ptlog ips --file "$0"
fails "an unknown switch is refused with the names" 1 'names are: skid' ptlog set sideways
ptlog start
ptlog stop
done_testing
