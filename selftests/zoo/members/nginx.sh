# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2034,SC2154
# nginx with two workers, under ab on loopback.
use_servers
command="sh '$programs/nginx.sh' $((scale * 100))"
prints="^Complete requests: +$((scale * 100))\$"
