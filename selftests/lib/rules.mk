# SPDX-License-Identifier: GPL-2.0

$(B)/selftests/lib/arena_test: LDLIBS += -Wl,--wrap=mremap
$(B)/selftests/lib/clocks_test: LDLIBS += -Wl,--wrap=monotonic_ns
$(B)/selftests/lib/edges_test: LDLIBS += -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=mmap
$(B)/selftests/lib/run_loop_tool: LDLIBS += -Wl,--wrap=ioctl
$(B)/selftests/lib/edge_path_test: LDLIBS += -Wl,--wrap=edge_path_run
$(B)/selftests/lib/outline_test: LDLIBS += -Wl,--wrap=ptmod_function_at,--wrap=ptmod_object_function
$(B)/selftests/lib/file_identity_test: LDLIBS += -Wl,--wrap=files_add_map,--wrap=elf_memory
