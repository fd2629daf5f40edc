#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# On an Intel CPU whose hypervisor hides PT, "ptdump check" says so.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"
need_model

fails "the hypervisor is named, and so is the model" 1 'hypervisor hides PT.*ptmod-vm' \
	"$top/selftests/machine/ptmod-vm" --profile nopt -- ptdump check
like "the report agrees" "$(cat "$tmp/out")" 'Intel PT +no'
done_testing
