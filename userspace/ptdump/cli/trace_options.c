// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Options that supply what a trace lacks: code, names and the CPU. They apply as it is opened. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ptmod/symbols.h>

#include "cli/input.h"
#include "cli/out_guard.h"
#include "cli/trace_options.h"

static struct ptmod_trace_opts trace_opts = { .size = sizeof(trace_opts) };

/* In the order given, since later code hides earlier. */
static VEC(struct ptmod_code_opts) codes;

static VEC(struct ptmod_guest_symbols_opts) guest_names;

/* Takes a last ",KEY=NUMBER" off @text. Doing so from the end lets a path hold commas. */
static bool take_binding(char *text, const char *key, cli_parser *parse, uint64_t *value)
{
	char *comma = strrchr(text, ',');

	if (!comma || strncasecmp(comma + 1, key, strlen(key)) ||
	    parse(comma + 1 + strlen(key), value))
		return false;
	*comma = '\0';
	return true;
}

/* Takes a last "@ADDRESS" off @text, unless a file has that very name. */
static bool take_address(char *text, uint64_t *address)
{
	char *at = strrchr(text, '@');

	if (!at || !access(text, F_OK) || opt_address(at + 1, address))
		return false;
	*at = '\0';
	return true;
}

static bool add_code(const char *text, bool elf)
{
	struct ptmod_code_opts code = { .size = sizeof(code), .elf = elf };
	char *path = cli_need(strdup(text));

	while (take_binding(path, "vmcs=", opt_address, &code.vmcs) ||
	       take_binding(path, "cr3=", opt_address, &code.cr3))
		;
	if (!take_address(path, &code.address) && !elf) {
		free(path);
		return false;
	}
	code.path = path;
	out_guard_input(path);
	cli_push(&codes, code);
	return *path;
}

static const char *opt_image(const char *text, void *unused)
{
	(void)unused;
	return add_code(text, false) ? NULL : "FILE@0xADDRESS[,vmcs=0xV][,cr3=0xC]";
}

static const char *opt_elf(const char *text, void *unused)
{
	(void)unused;
	return add_code(text, true) ? NULL : "FILE[@0xBASE][,vmcs=0xV][,cr3=0xC]";
}

static const char *opt_vmlinux(const char *text, void *unused)
{
	struct ptmod_code_opts code = {
		.size = sizeof(code), .path = text, .elf = true, .flags = PTMOD_CODE_SAME_BUILD
	};

	(void)unused;
	out_guard_input(text);
	cli_push(&codes, code);
	return *text ? NULL : "a file";
}

const char *opt_cpu(const char *text, void *to)
{
	static const uint64_t limits[] = { UINT16_MAX, UINT8_MAX, UINT8_MAX };
	char *copy = cli_need(strdup(text)), *rest = copy;
	struct ptmod_cpu *cpu = to;
	uint64_t parts[3] = { 0 };
	bool good = true;
	size_t count;

	for (count = 0; good && rest && count < 3; count++)
		good = !opt_u64(strsep(&rest, "/"), &parts[count]) && parts[count] <= limits[count];
	good = (good && !rest && count >= 2) || !strcmp(text, "none");
	free(copy);
	cpu->family = parts[0];
	cpu->model = parts[1];
	cpu->stepping = parts[2];
	return good ? NULL : "FAMILY/MODEL[/STEPPING], such as 6/85/4, or none";
}

static const char *opt_filter(const char *text, void *to)
{
	struct ptmod_cpu *cpu = to;

	if (cpu->nr_filters == PTMOD_MAX_FILTERS)
		return "at most four ranges in all";
	return opt_range(text, &cpu->filters[cpu->nr_filters++]);
}

const char *opt_mtc_freq(const char *text, void *to)
{
	return opt_u8(text, to) || *(uint8_t *)to > 15 ? "a number from 0 to 15" : NULL;
}

static bool add_guest_names(const char *text, bool elf)
{
	struct ptmod_guest_symbols_opts names = { .size = sizeof(names) };
	char *path = cli_need(strdup(text));
	uint64_t vm = 0;

	while (take_binding(path, "vm=", opt_u64, &vm) ||
	       take_binding(path, "cr3=", opt_address, &names.cr3))
		;
	if (elf)
		take_address(path, &names.base);
	names.vm = (int32_t)vm;
	*(elf ? &names.elf : &names.kallsyms) = path;
	out_guard_input(path);
	cli_push(&guest_names, names);
	return *path && vm <= INT32_MAX;
}

static const char *opt_guest_kallsyms(const char *text, void *unused)
{
	(void)unused;
	return add_guest_names(text, false) ? NULL : "FILE[,vm=PID]";
}

static const char *opt_guest_elf(const char *text, void *unused)
{
	(void)unused;
	return add_guest_names(text, true) ? NULL : "FILE[@0xBASE][,vm=PID][,cr3=0xC]";
}

static const char *opt_directory(const char *text, void *to)
{
	struct stat status;

	opt_string(text, to);
	return stat(text, &status) || !S_ISDIR(status.st_mode) ? "a directory that exists" : NULL;
}

const struct cli_option trace_options[] = {
	{ .help = "Code and names" },
	{ "sysroot", 0, "DIR", opt_directory, &trace_opts.sysroot,
	  "look for binaries and debug files under DIR" },
	{ "vmlinux", 0, "FILE", opt_vmlinux, NULL,
	  "the kernel or a module with its DWARF, for source lines; repeatable" },
	{ "guest-kallsyms", 0, "FILE", opt_guest_kallsyms, NULL,
	  "a copy of a guest's /proc/kallsyms. Add ,vm=PID to use it for one VM only" },
	{ "guest-vmlinux", 0, "FILE", opt_guest_elf, NULL,
	  "a guest's kernel, for names and lines" },
	{ "guest-elf", 0, "FILE[@0xBASE]", opt_guest_elf, NULL,
	  "a program or library of a guest; repeatable. Takes ,vm=PID and ,cr3=0xC" },
	{ .help = "Raw traces" },
	{ "image", 0, "FILE@0xADDR", opt_image, NULL,
	  "flat code at ADDR; repeatable. Add ,vmcs=0xV or ,cr3=0xC to bind it to one" },
	{ "elf", 0, "FILE[@0xBASE]", opt_elf, NULL, "code and names from an ELF file; repeatable" },
	{ "cpu", 0, "F/M/S", opt_cpu, &trace_opts.cpu, "the CPU that traced, for its errata" },
	{ "addr-filter", 0, "0xLO-0xHI", opt_filter, &trace_opts.cpu,
	  "an address filter that was in force" },
	{ "mtc-freq", 0, "N", opt_mtc_freq, &trace_opts.cpu.mtc_freq, "IA32_RTIT_CTL.MTCFreq" },
	{ "nom-freq", 0, "N", opt_u8, &trace_opts.cpu.nom_freq,
	  "the nominal frequency, in units of 100 MHz" },
	{ "cpuid-0x15.eax", 0, "N", opt_u32, &trace_opts.cpu.cpuid_15_eax,
	  "the denominator of TSC : crystal clock" },
	{ "cpuid-0x15.ebx", 0, "N", opt_u32, &trace_opts.cpu.cpuid_15_ebx, "and its numerator" },
	{ 0 },
};

void accept_trace_without_pt(void)
{
	trace_opts.without_pt = true;
}

struct ptmod_trace *open_trace(const char *path)
{
	struct ptmod_trace *trace;
	struct ptmod_error err;

	cli_check(ptmod_trace_open(&trace, path, &trace_opts, &err), &err);
	if (ptmod_trace_info(trace)->kind != PTMOD_TRACE_RAW)
		cli_refuse("cpu addr-filter mtc-freq nom-freq cpuid-0x15.eax cpuid-0x15.ebx",
			   "is for raw traces, and this file has its own setting; leave it out");
	for (size_t i = 0; i < codes.len; i++)
		cli_check(ptmod_trace_add_code(trace, &codes.at[i], &err), &err);
	for (size_t i = 0; i < guest_names.len; i++)
		cli_check(ptmod_trace_add_guest_symbols(trace, &guest_names.at[i], &err), &err);
	return trace;
}
