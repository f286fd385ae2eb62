/* stacks KIND SECONDS: spins at the end of an awkward stack. Build it without frame pointers. */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include "spin.h"

#define KEEP __attribute__((noinline))

static double seconds;

SPINNER(leaf)

KEEP static void spin(void)
{
	spin_for(leaf, seconds);
}

KEEP static int descend(int levels)
{
	volatile char frame[1024];

	frame[0] = (char)levels;
	if (levels > 1)
		descend(levels - 1);
	else
		spin();
	return frame[0];
}

KEEP static int compare(const void *a, const void *b)
{
	spin();
	return a != b;
}

KEEP static void handler(int number)
{
	(void)number;
	spin();
}

KEEP static void interrupted(void)
{
	signal(SIGUSR1, handler);
	raise(SIGUSR1);
}

KEEP static void read_clock(uint64_t count)
{
	struct timespec now;

	for (count /= 50; count; count--)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

/*
 * An aligned array and one of varying size make the compiler describe the frame by an
 * expression.
 */
KEEP static int realigned(size_t size)
{
	volatile char aligned[64] __attribute__((aligned(64)));
	volatile char *varying = __builtin_alloca(size);

	aligned[0] = varying[0] = 1;
	spin();
	return aligned[0];
}

KEEP static void *thread_main(void *unused)
{
	spin();
	return unused;
}

static char other_stack[1 << 16] __attribute__((aligned(16)));

KEEP static void interrupted_elsewhere(void)
{
	sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) }, NULL);
	sigaction(SIGTRAP, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK },
		  NULL);
#ifdef __aarch64__
	raise(SIGTRAP);
#else
	__asm__ volatile("int3");
#endif
}

KEEP static void coroutine(void)
{
	spin();
}

KEEP static void start_coroutine(void)
{
	ucontext_t home, away;

	getcontext(&away);
	away.uc_stack = (stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) };
	away.uc_link = &home;
	makecontext(&away, coroutine, 0);
	swapcontext(&home, &away);
}

#ifdef __x86_64__
/* It calls on another stack, and only its frame pointer leads back. */
void switcher(void (*callee)(void), void *stack);
__asm__(".text\n.globl switcher\n.type switcher, @function\nswitcher:\n"
	"push %rbp\nmov %rsp, %rbp\nmov %rsi, %rsp\ncall *%rdi\nleave\nret\n"
	".size switcher, . - switcher");

/* It has an unwind table, and leaves the frame pointer as it was. */
void unchained(void (*callee)(void));
__asm__(".text\n.globl unchained\n.type unchained, @function\nunchained:\n.cfi_startproc\n"
	"sub $8, %rsp\n.cfi_def_cfa_offset 16\ncall *%rdi\nadd $8, %rsp\n.cfi_def_cfa_offset 8\n"
	"ret\n.cfi_endproc\n.size unchained, . - unchained");

/* It has neither. */
void bare(void (*callee)(void));
__asm__(".text\n.globl bare\n.type bare, @function\nbare:\n"
	"sub $8, %rsp\ncall *%rdi\nadd $8, %rsp\nret\n.size bare, . - bare");

KEEP static void calls_bare(void)
{
	bare(spin);
}

KEEP static void switching(void)
{
	switcher(spin, other_stack + sizeof(other_stack));
}

KEEP static void hidden(void)
{
	unchained(switching);
}

/* It keeps a frame pointer, and has no unwind table. */
void undescribed(void (*callee)(void));
__asm__(".text\n.globl undescribed\n.type undescribed, @function\nundescribed:\n"
	"push %rbp\nmov %rsp, %rbp\nsub $64, %rsp\ncall *%rdi\nleave\nret\n"
	".size undescribed, . - undescribed");
#endif

#ifdef __aarch64__
#define UNDESCRIBED(name, code)                                                          \
	__asm__(".text\n.globl " #name "\n.type " #name ", %function\n" #name ":\n" code \
		"\nret\n.size " #name ", . - " #name)
#define COUNT_DOWN "1: subs x0, x0, 1\nb.ne 1b\n"

/* Its record is at the bottom of its frame, so it does not tell its caller's stack pointer. */
void undescribed(void (*callee)(void));
UNDESCRIBED(undescribed, "stp x29, x30, [sp, -80]!\nmov x29, sp\nblr x0\nldp x29, x30, [sp], 80");

/* It has no record. */
void bare(void (*callee)(void));
UNDESCRIBED(bare, "str x30, [sp, -16]!\nblr x0\nldr x30, [sp], 16");

/* Only the link register has its caller. */
void bare_leaf(uint64_t count);
UNDESCRIBED(bare_leaf, "sub sp, sp, 48\n" COUNT_DOWN "add sp, sp, 48");

/* It has a record, and a number in the link register. */
void busy_link(uint64_t count);
UNDESCRIBED(busy_link, "stp x29, x30, [sp, -32]!\nmov x29, sp\nmov x30, 64\n" COUNT_DOWN
		       "ldp x29, x30, [sp], 32");

KEEP static void calls_bare(void)
{
	bare(spin);
}

KEEP static void calls_leaves(void)
{
	spin_for(bare_leaf, seconds);
	spin_for(busy_link, seconds);
}
#endif

int main(int argc, char **argv)
{
	const char *kind = argc > 2 ? argv[1] : "";
	int pair[2] = { 0 };
	pthread_t thread;

	seconds = argc > 2 ? strtod(argv[2], NULL) : 0;
	if (strncmp(kind, "deep", 4) == 0)
		descend((int)strtol(kind + 4, NULL, 10));
	if (strcmp(kind, "libc") == 0)
		qsort(pair, 2, sizeof(pair[0]), compare);
	if (strcmp(kind, "signal") == 0)
		interrupted();
	if (strcmp(kind, "sigaltstack") == 0)
		interrupted_elsewhere();
	if (strcmp(kind, "coroutine") == 0)
		start_coroutine();
	if (strcmp(kind, "vdso") == 0)
		spin_for(read_clock, seconds);
	if (strcmp(kind, "realigned") == 0)
		realigned((size_t)argc);
	if (strcmp(kind, "thread") == 0 && pthread_create(&thread, NULL, thread_main, NULL) == 0)
		pthread_join(thread, NULL);
#if defined(__x86_64__) || defined(__aarch64__)
	if (strcmp(kind, "undescribed") == 0)
		undescribed(spin);
	if (strcmp(kind, "bare") == 0)
		calls_bare();
#endif
#ifdef __aarch64__
	if (strcmp(kind, "leaves") == 0)
		calls_leaves();
#endif
#ifdef __x86_64__
	if (strcmp(kind, "switched") == 0)
		switching();
	if (strcmp(kind, "unchained") == 0)
		undescribed(hidden);
#endif
	return 0;
}
