// SPDX-License-Identifier: GPL-2.0
/* The switches for what silicon may do, and the seeded dice that they throw. */
#include "model.h"

static const struct {
	const char *name;
	unsigned int usual; /* its value when it is named without one */
	bool unkind; /* part of the set that loses no trace and needs no erratum handled */
} table[SWITCHES] = {
	[SW_SKID] = { "skid", 1024, true },
	[SW_LATE_PMI] = { "late-pmi", 2, true },
	[SW_DOUBLE_PMI] = { "double-pmi", 8, true },
	[SW_HOLD] = { "hold", 1 << 20, true },
	[SW_TOPA_CACHE] = { "topa-cache", CACHED_ENTRIES, true },
	[SW_STOP_OFFSET] = { "stop-offset", 2, true },
	[SW_LATE_ERROR] = { "late-error", 1, true },
	[SW_PAD] = { "pad", 8, true },
	[SW_LONG_IP] = { "long-ip", 4, true },
	[SW_LONG_TNT] = { "long-tnt", 4, true },
	[SW_SHORT_TNT] = { "short-tnt", 32, true },
	[SW_DEFER_TIP] = { "defer-tip", 2, true },
	[SW_PLAIN_RET] = { "plain-ret", 32, true },
	[SW_EXTRA_PSB] = { "extra-psb", 20000, true },
	[SW_OVERFLOW_PSB] = { "overflow-psb", 2, true },
	[SW_DROP_MTC] = { "drop-mtc", 4, true },
	[SW_CBR] = { "cbr", 5000, true },
	[SW_SMI] = { "smi", 50000, true },
	[SW_LOST_PMI] = { "lost-pmi", 4, false },
	[SW_STRAY_NMI] = { "stray-nmi", 1, false },
	[SW_OVERFLOW] = { "overflow", 20000, false },
	[SW_BDM70] = { "bdm70", 1, false },
	[SW_SKL014] = { "skl014", 1, false },
	[SW_SKD007] = { "skd007", 2, false },
	[SW_SKD010] = { "skd010", 2, false },
	[SW_VMXON] = { "vmxon", 1, false },
	[SW_VMRUN_FUP] = { "vmrun-fup", 1, false },
	[SW_EVERY_MTC] = { "every-mtc", 1, false },
};

unsigned int switches[SWITCHES];

static uint64_t seed;
static unsigned int seed_generation;

static void reseed(uint64_t value)
{
	seed = value;
	seed_generation++;
}

/* Erratum BDM70 is routine on silicon, so even a kind CPU has it. */
void switches_reset(void)
{
	memset(switches, 0, sizeof(switches));
	switches[SW_BDM70] = 1;
	reseed(0);
}

static void become_unkind(uint64_t value)
{
	for (int id = 0; id < SWITCHES; id++) {
		if (table[id].unkind)
			switches[id] = table[id].usual;
	}
	reseed(value);
}

static bool set_one(const char *name, const char *text)
{
	guint64 value = 0;

	if (text && !g_ascii_string_to_unsigned(text, 10, 0, UINT32_MAX, &value, NULL))
		return false;
	for (int id = 0; id < SWITCHES; id++) {
		if (!strcmp(name, table[id].name)) {
			switches[id] = text ? value : table[id].usual;
			return true;
		}
	}
	if (!strcmp(name, "kind"))
		switches_reset();
	else if (!strcmp(name, "unkind"))
		become_unkind(value);
	else if (!strcmp(name, "seed"))
		reseed(value);
	else
		return false;
	return true;
}

/* The list holds NAME or NAME=NUMBER, separated by commas or spaces. */
bool switches_set(const char *list, GString *error)
{
	g_auto(GStrv) items = g_strsplit_set(list, ", ", -1);

	for (char **item = items; *item; item++) {
		g_auto(GStrv) words = g_strsplit(*item, "=", 2);

		if (!words[0] || set_one(words[0], words[1]))
			continue;
		g_string_append_printf(error,
				       "'%s' is not NAME or NAME=NUMBER. The names are:", *item);
		for (int id = 0; id < SWITCHES; id++)
			g_string_append_printf(error, " %s", table[id].name);
		g_string_append(error, " seed kind unkind");
		return false;
	}
	return true;
}

void switches_show(GString *text)
{
	g_string_append_printf(text, "seed=%" G_GUINT64_FORMAT "\n", seed);
	for (int id = 0; id < SWITCHES; id++)
		g_string_append_printf(text, "%s=%u\n", table[id].name, switches[id]);
}

uint32_t random_below(struct cpu *cpu, uint32_t limit)
{
	if (cpu->random_generation != seed_generation) {
		cpu->random_generation = seed_generation;
		cpu->random = (seed * MAX_CPUS + cpu->index + 1) * 0x9e3779b97f4a7c15ULL;
	}
	cpu->random = cpu->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return (cpu->random >> 32) * limit >> 32;
}
