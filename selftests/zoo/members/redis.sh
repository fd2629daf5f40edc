# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2034,SC2154
# redis and its own benchmark on loopback, with a fork that saves the data.
use_servers
comm=redis-server
command="sh '$programs/redis.sh' $((scale * 100))"
prints="^$((scale * 100))\$"
