#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# On real programs too, stacks from the workers' outlines are those from every block.
# timeout: 900
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/samples.sh"

for name in stacks kernel variants exceptions threads filtered; do
	is "$name" "$("$build/selftests/lib/outline_tool" $name.ptm 2>&1 || echo failed)" ""
done
done_testing
