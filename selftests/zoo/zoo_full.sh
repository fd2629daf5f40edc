#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Every member of the zoo, on a run of some seconds.
# timeout: 5400
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/zoo/zoo.sh"
need_model

try_members 10 "$(all_members)"
done_testing
