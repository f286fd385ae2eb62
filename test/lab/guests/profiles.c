/* The small guest's workloads, whose profiles are known. The command line names one. */
#include "guest.h"

#include <xen/grant_table.h>
#include <xen/sched.h>
#include <xen/version.h>

/* Aligned alike, and within one page: QEMU runs a loop that crosses pages far more slowly. */
#define PROFILED __attribute__((noinline, aligned(128)))

/* Turns of the loop in a tenth of a round, at least. A round takes a few milliseconds. */
#define TENTH 65536UL
/* Puts about a third of the time in Xen, under QEMU. */
#define TURNS_PER_HYPERCALL 20

/* Beyond all that the guest and its builder write to, and within 128 MiB of maxmem. */
#define UNTOUCHED_START (64UL << 20)
#define UNTOUCHED_PAGES 8192

#define MSR_APIC_BASE 0x1b
#define APIC_VERSION 0xfee00030UL

#define DEFINE_SPIN(name)                                              \
	PROFILED void name(unsigned long turns)                        \
	{                                                              \
		for (volatile unsigned long i = turns; i; i = i - 1) { \
		}                                                      \
	}

#ifdef REBUILT
/* Moves the rest, so that names taken from the wrong build are wrong. */
DEFINE_SPIN(only_in_rebuilt)
#endif
DEFINE_SPIN(spin_60)
DEFINE_SPIN(spin_30)
DEFINE_SPIN(spin_10)
DEFINE_SPIN(spin_vcpu0)
DEFINE_SPIN(spin_vcpu1)
DEFINE_SPIN(spin_other)

/* Rounds differ in length, so that no sampler's period can fall in step with them. */
static unsigned long random_tenth(void)
{
	static uint64_t state;

	state = state * 6364136223846793005UL + 1442695040888963407UL;
	return TENTH + (state >> 33) % TENTH;
}

PROFILED void make_hypercalls(unsigned long count)
{
	while (count--)
		hypercall(__HYPERVISOR_xen_version, XENVER_version, 0, 0);
}

PROFILED void ask_grant_table_size(void)
{
	static struct gnttab_query_size query = { .dom = DOMID_SELF };

	for (;;)
		hypercall(__HYPERVISOR_grant_table_op, GNTTABOP_query_size, (uintptr_t)&query, 1);
}

PROFILED void run_round(bool with_hypercalls)
{
	unsigned long tenth = random_tenth();

	spin_60(6 * tenth);
	spin_30(3 * tenth);
	spin_10(tenth);
	if (with_hypercalls)
		make_hypercalls(tenth / TURNS_PER_HYPERCALL);
}

#ifdef __x86_64__
/*
 * Baits a stack walker into reading a page that Xen would have to populate.
 * It never returns, so that no sample can fall in its caller.
 */
PROFILED void spin_untouched(void)
{
	for (unsigned long page = 0;; page = (page + 1) % UNTOUCHED_PAGES) {
		unsigned long frame = UNTOUCHED_START + (page << PAGE_SHIFT);
		unsigned long turns = TENTH;

		__asm__ volatile("xchg %1, %%rbp\n"
				 "1: dec %0\n"
				 "jnz 1b\n"
				 "xchg %1, %%rbp"
				 : "+r"(turns), "+r"(frame));
	}
}

/* These four make an HVM or PVH guest exit. */
PROFILED void poll_port(uint16_t port)
{
	__asm__ volatile("inb %0, %%al" : : "d"(port) : "rax");
}

PROFILED void ask_cpuid(void)
{
	__asm__ volatile("xor %%eax, %%eax; cpuid" : : : "rax", "rbx", "rcx", "rdx");
}

PROFILED void read_msr(void)
{
	__asm__ volatile("rdmsr" : : "c"(MSR_APIC_BASE) : "rax", "rdx");
}

PROFILED void read_mmio(void)
{
	__asm__ volatile("movl (%0), %%eax" : : "d"(APIC_VERSION) : "rax");
}

static void make_exits(void)
{
	for (int i = 0; i < 4; i++)
		poll_port(i ? 0x2fd : 0x3fd);
	ask_cpuid();
	read_msr();
	read_mmio();
	spin_other(TENTH);
}
#endif

static void block(void)
{
	/* Unlike SCHEDOP_block, polling no ports leaves events masked. */
	static struct sched_poll nothing;

	hypercall(__HYPERVISOR_sched_op, SCHEDOP_poll, (uintptr_t)&nothing, 0);
}

bool equal(const char *a, const char *b)
{
	while (*a && *a == *b) {
		a++;
		b++;
	}
	return *a == *b;
}

static void announce(void)
{
	console_write("lab: guest ready\n");
}

PROFILED void second_vcpu_main(void)
{
	announce();
	for (;;)
		spin_vcpu1(~0UL);
}

PROFILED void guest_main(const char *profile)
{
	const bool with_hypercalls = equal(profile, "hypercalls");
	const unsigned int reason = SHUTDOWN_poweroff;

	if (with_hypercalls || equal(profile, "split")) {
		announce();
		for (;;)
			run_round(with_hypercalls);
	}
	if (equal(profile, "other")) {
		announce();
		for (;;)
			spin_other(~0UL);
	}
#ifdef __x86_64__
	if (equal(profile, "exits")) {
		announce();
		for (;;)
			make_exits();
	}
	if (equal(profile, "untouched")) {
		announce();
		spin_untouched();
	}
#endif
	if (equal(profile, "grants")) {
		announce();
		ask_grant_table_size();
	}
	if (equal(profile, "idle")) {
		announce();
		for (;;)
			block();
	}
	if (equal(profile, "smp") && start_second_vcpu()) {
		for (;;)
			spin_vcpu0(~0UL);
	}

	console_write("this guest cannot run that profile\n");
	for (;;)
		hypercall(__HYPERVISOR_sched_op, SCHEDOP_shutdown, (uintptr_t)&reason, 0);
}
