# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Calls umask() below functions, whose returns are longjmps to one of several setjmps.
inner() { umask 22; return 0; }
outer() { inner; eval 'for _ in 1 2; do inner; done'; umask 22; return 0; }
outer
umask 22
