/*
 * In place of profiles.c, for PVH: a stand-in for Windows or a BSD, as the command line says. Its
 * kernel runs where theirs do, and takes system calls from a program. Each has half of the time.
 */
#include "../lab/guests/guest.h"

#include <xen/version.h>

#define WINDOWS_BASE 0xfffff80000000000UL
#define BSD_BASE 0xffffffff80000000UL
#define TURNS 200000

#define MSR_EFER 0xc0000080
#define MSR_STAR 0xc0000081
#define MSR_LSTAR 0xc0000082
#define EFER_SYSCALL 1
#define PTE_USER 4
#define TABLE(entry) ((uint64_t *)((entry) & ~0xfffUL))

static uint64_t read_msr(uint32_t number)
{
	uint32_t low, high;

	__asm__ volatile("rdmsr" : "=a"(low), "=d"(high) : "c"(number));
	return (uint64_t)high << 32 | low;
}

static void write_msr(uint32_t number, uint64_t value)
{
	__asm__ volatile("wrmsr"
			 :
			 : "c"(number), "a"((uint32_t)value), "d"((uint32_t)(value >> 32)));
}

static __attribute__((noinline, aligned(128))) void spin(void)
{
	for (volatile unsigned long i = TURNS; i; i = i - 1) {
	}
}

/* It shares the kernel's stack, which is never unwound by a return. */
static void program(void)
{
	spin();
	__asm__ volatile("syscall");
}

static void system_call(void)
{
	static uint64_t stack[512];

	spin();
	hypercall(__HYPERVISOR_xen_version, XENVER_version, 0, 0);
	__asm__ volatile("mov $2, %%r11; mov %1, %%rsp; xor %%ebp, %%ebp; sysretq"
			 :
			 : "c"(program), "a"(stack + 511));
}

/* Maps the first 16 MiB at base too, and opens the first page of them to the program. */
static void map_kernel(uint64_t base)
{
	static uint64_t level3[512] __attribute__((aligned(4096)));
	static uint64_t level2[512] __attribute__((aligned(4096)));
	uint64_t root;

	__asm__ volatile("mov %%cr3, %0" : "=r"(root));

	uint64_t *low3 = TABLE(TABLE(root)[0]), *low2 = TABLE(low3[0]);

	for (int i = 0; i < 8; i++)
		level2[i] = low2[i];
	level3[base >> 30 & 511] = (uint64_t)level2 | 3;
	TABLE(root)[base >> 39 & 511] = (uint64_t)level3 | 3;
	TABLE(root)[0] |= PTE_USER;
	low3[0] |= PTE_USER;
	low2[0] |= PTE_USER;
	__asm__ volatile("mov %0, %%cr3" : : "r"(root) : "memory");
}

void guest_main(const char *profile)
{
	const uint64_t base = *profile == 'w' ? WINDOWS_BASE : BSD_BASE;

	map_kernel(base);
	write_msr(MSR_STAR, 0x00230010UL << 32);
	write_msr(MSR_LSTAR, base + (uint64_t)system_call);
	write_msr(MSR_EFER, read_msr(MSR_EFER) | EFER_SYSCALL);
	console_write("lab: guest ready\n");
	for (;;)
		system_call();
}
