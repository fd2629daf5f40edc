// SPDX-License-Identifier: GPL-2.0
/* The CPUs that the model can be. The launcher chooses the family and model that go with each. */
#include "model.h"

static const struct profile profiles[] = {
	{
		.name = "skylake",
		.cores = { { 0x0f, 0x7, 0x249, 0x3fff, 0x3f, 2, 0 } },
		.pmu_version = 4,
		.has_crystal = true,
		.traces_in_vmx = true,
	},
	{
		/* With enhanced IBRS Linux drops its retpolines, and makes ITS thunks instead. */
		.name = "cascadelake",
		.cores = { { 0x0f, 0x7, 0x249, 0x3fff, 0x3f, 2, 0 } },
		.pmu_version = 4,
		.arch_capabilities = 0x2b, /* RDCL_NO, IBRS_ALL, SKIP_L1DFL_VMENTRY, MDS_NO */
		.has_crystal = true,
		.traces_in_vmx = true,
	},
	{
		.name = "broadwell",
		.cores = { { 0x01, 0x1, 0, 0, 0, 0, 0 } },
		.pmu_version = 3,
	},
	{
		/* Sapphire Rapids, with the power events of Elkhart Lake. */
		.name = "recent",
		.cores = { { 0x7f, 0x7, 0x249, 0x3f, 0x3f, 2, 0 } },
		.pmu_version = 4,
		.has_crystal = true,
		.traces_in_vmx = true,
	},
	{
		/* Alder Lake: its efficient cores have more CYC thresholds, and linear IPs. */
		.name = "hybrid",
		.cores = { { 0x5f, 0x7, 0x249, 0x3f, 0x3f, 2, 0x40 },
			   { 0x5f, 0x80000007, 0x249, 0x1fff, 0x3f, 2, 0x20 } },
		.pmu_version = 4,
		.has_crystal = true,
		.traces_in_vmx = true,
	},
	{
		/* Skylake's PT on an AMD core, since QEMU emulates SVM but not VMX. */
		.name = "svm",
		.cores = { { 0x0f, 0x7, 0x249, 0x3fff, 0x3f, 2, 0 } },
		.has_crystal = true,
		.traces_in_vmx = true,
	},
	{
		.name = "nopt",
		.pmu_version = 4,
		.has_crystal = true,
	},
};

const struct profile *profile = profiles;

bool profile_choose(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(profiles); i++) {
		if (!strcmp(profiles[i].name, name)) {
			profile = &profiles[i];
			return true;
		}
	}
	return false;
}

const struct capabilities *profile_capabilities(unsigned int cpu)
{
	return &profile->cores[profile->cores[1].features ? cpu % 2 : 0];
}
