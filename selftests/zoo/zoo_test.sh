#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The zoo's quick part: short runs of its cheapest members.
# timeout: 600
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/zoo/zoo.sh"
need_model

try_members 1 python luajit
done_testing
