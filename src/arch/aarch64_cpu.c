/* Names this machine's kinds of core by their identification registers, as Linux lists them. */
#ifdef __aarch64__

#include <xprof/arch/host.h>

#include <stdio.h>
#include <string.h>

#include <xprof/base/io.h>

#define MIDR_PATH "/sys/devices/system/cpu/cpu%ld/regs/identification/midr_el1"
#define MAKER_AND_PART 0xff00fff0
#define ARM(part) (0x41000000 | (part) << 4)

static const struct {
	uint32_t code;
	const char *name;
} cores[] = {
	{ ARM(0xd03), "Cortex-A53" },	{ ARM(0xd04), "Cortex-A35" },
	{ ARM(0xd05), "Cortex-A55" },	{ ARM(0xd07), "Cortex-A57" },
	{ ARM(0xd08), "Cortex-A72" },	{ ARM(0xd09), "Cortex-A73" },
	{ ARM(0xd0a), "Cortex-A75" },	{ ARM(0xd0b), "Cortex-A76" },
	{ ARM(0xd0c), "Neoverse N1" },	{ ARM(0xd0d), "Cortex-A77" },
	{ ARM(0xd40), "Neoverse V1" },	{ ARM(0xd41), "Cortex-A78" },
	{ ARM(0xd42), "Cortex-A78AE" }, { ARM(0xd44), "Cortex-X1" },
	{ ARM(0xd46), "Cortex-A510" },	{ ARM(0xd47), "Cortex-A710" },
	{ ARM(0xd49), "Neoverse N2" },	{ ARM(0xd4f), "Neoverse V2" },
};

static void name_core(uint32_t code, char *name, size_t size)
{
	snprintf(name, size, "0x%02x:0x%03x", code >> 24, code >> 4 & 0xfff);
	for (size_t i = 0; i < ARRAY_LEN(cores); i++)
		if (cores[i].code == code)
			snprintf(name, size, "%s", cores[i].name);
}

/* Cores of a kind have adjacent numbers. */
struct cpu_identity host_cpu_identity(void)
{
	struct cpu_identity cpu = { CPU_VENDOR_OTHER, 0, "" };
	uint32_t last = 0;

	for (long number = 0, count = sysconf(_SC_NPROCESSORS_CONF); number < count; number++) {
		const size_t length = strlen(cpu.model);
		char path[96], text[32];

		snprintf(path, sizeof(path), MIDR_PATH, number);
		if (!read_line(path, text, sizeof(text)))
			continue;

		const uint32_t midr = (uint32_t)strtoull(text, NULL, 16);

		if (length && (midr & MAKER_AND_PART) == last)
			continue;
		cpu.signature = cpu.signature ?: midr;
		last = midr & MAKER_AND_PART;
		name_core(last, text, sizeof(text));
		snprintf(cpu.model + length, sizeof(cpu.model) - length, "%s%s",
			 length ? " + " : "", text);
	}
	return cpu;
}

#endif
