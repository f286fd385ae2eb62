/*
 * Spends three quarters of its time in heavy and one in light, each at the end of a known stack. It
 * needs no library, so its recordings can be read anywhere with this one small file.
 */
#include <asm/unistd.h>

#define KEEP __attribute__((noinline, noclone))
#define ROUNDS 200
#define STEPS 400000

static inline __attribute__((always_inline)) void count_down(unsigned long count)
{
	for (; count; count--)
		__asm__ volatile("nop");
}

KEEP static void heavy(void)
{
	count_down(3UL * STEPS);
}

KEEP static void light(void)
{
	count_down(STEPS);
}

KEEP static void inner(void)
{
	heavy();
}

KEEP static void outer(void)
{
	inner();
	light();
}

__attribute__((used)) static void run(void)
{
	for (int round = 0; round < ROUNDS; round++)
		outer();
}

#define TEXT(number) #number
#define NUMBER(name) TEXT(name)
#define START(code)                                                                             \
	__asm__(".text\n.globl _start\n.type _start, %function\n_start:\n.cfi_startproc\n" code \
		"\n.cfi_endproc\n.size _start, . - _start")

#ifdef __aarch64__
START(".cfi_undefined x30\nmov x29, 0\nbl run\nmov x0, 0\nmov x8, " NUMBER(__NR_exit) "\nsvc 0");
#else
START(".cfi_undefined rip\ncall run\nxor %edi, %edi\nmov $" NUMBER(__NR_exit) ", %eax\nsyscall");
#endif
