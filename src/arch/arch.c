/* The list of architectures, and the ways to find one. */
#include <xprof/arch/arch.h>

#include <fnmatch.h>

/* Each stands for its compat architecture too. */
#define ARCHITECTURES(X) X(arch_x86_64) X(arch_aarch64)

#define DECLARE(table) extern const struct arch table;
#define POINT_TO(table) &(table),

ARCHITECTURES(DECLARE)

static const struct arch *const architectures[] = { ARCHITECTURES(POINT_TO) };

const struct arch arch_unknown = { .name = "an unknown architecture" };

const struct arch *arch_by_name(const char *uname_machine)
{
	if (!*uname_machine)
		return &arch_x86_64;
	for (size_t i = 0; i < ARRAY_LEN(architectures); i++)
		for (const struct arch *arch = architectures[i]; arch; arch = arch->compat)
			if (fnmatch(arch->uname_pattern, uname_machine, 0) == 0)
				return architectures[i];
	return &arch_unknown;
}

const struct arch *arch_by_elf_machine(uint32_t machine)
{
	for (size_t i = 0; i < ARRAY_LEN(architectures); i++)
		for (const struct arch *arch = architectures[i]; arch; arch = arch->compat)
			if (arch->elf_machine == machine)
				return arch;
	return &arch_unknown;
}

const struct arch *arch_by_linux_address(uint64_t address)
{
	for (size_t i = 0; i < ARRAY_LEN(architectures); i++)
		if (range_has(architectures[i]->addresses.linux_kernel, address))
			return architectures[i];
	return &arch_unknown;
}
