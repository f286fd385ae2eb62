/*
 * One table for each architecture. Code that samples this machine or its guests uses host_arch.
 * Code that reads a recording or an image uses the table of that, which may be arch_unknown.
 */
#pragma once

#include <xprof/arch/paging.h>
#include <xprof/base/cursor.h>

/* The most that any table has. Samples carry this many, so raise it only as far as needed. */
#define MAX_REGISTERS 33

struct address_range {
	uint64_t start, end;
};

static inline bool range_has(struct address_range range, uint64_t address)
{
	return address >= range.start && address < range.end;
}

/* Where every 64-bit Linux keeps its kernel. */
static inline bool is_upper_half(uint64_t address)
{
	return address >> 63;
}

/* By DWARF's numbers, which run from 0 to count - 1. */
struct arch_registers {
	uint8_t count;
	uint8_t ip, sp, fp;
	uint8_t return_address; /* the column of call frame information that has it */

	uint64_t perf_sampled; /* the mask to ask perf_events for */
	uint64_t perf_needed;  /* no stack can be unwound without these */
	uint64_t perf_link;    /* the link register, in which a call leaves its address; or 0 */
	uint8_t from_perf[64]; /* by perf's number: DWARF's plus one, or 0 */

	/* For a compat architecture: the number of each in the 64-bit one. */
	uint8_t in_parent[MAX_REGISTERS];
};

/* In bytes. The frame pointer is aligned to a word, and points to a record of two words. */
struct arch_frames {
	uint8_t saved_fp, saved_ip; /* their offsets in that record */
	uint8_t caller_sp;	    /* how far above the frame pointer it is, at least */
	uint8_t pushed_by_call;	    /* the return address; 0 if a register holds it */

	/*
	 * Unless tables describe a signal's frame: how far above its stack pointer the interrupted
	 * registers lie, in DWARF's order, and as a rule its record. Otherwise 0.
	 */
	uint16_t signal_registers, signal_record;

	/* The bits of a return address that may be a signature, in a thread with these; or NULL. */
	uint64_t (*signature_bits)(uint64_t sp, uint64_t ip);
};

/* A range that the architecture lacks is empty. */
struct arch_addresses {
	struct address_range xen;	    /* what Xen keeps of a PV domain's address space */
	struct address_range linux_kernel;  /* KASLR moves the kernel within this */
	struct address_range linux_modules; /* in any configuration, so it overlaps the former */
	struct address_range linux_entry;   /* entry code, at the same addresses in every boot */
	struct address_range unikernels;    /* of linux_kernel, what lies below any Linux */

	/* Where a Linux without KASLR has its array of struct page, and all of memory. */
	uint64_t linux_page_array, linux_direct_map;

	/* How far _stext lies after _text, from that release on. NULL if that is never known. */
	uint32_t linux_head_bytes;
	const char *linux_head_since;
};

/* Machine code and relocations. In arch_unknown the functions are NULL. */
struct arch_code {
	/* The GOT slot that the PLT stub at address jumps through, or 0. It consumes the jump. */
	uint64_t (*decode_stub)(struct cursor *code, uint64_t address, uint64_t got);
	uint8_t stub_alignment, stub_max_bytes;
	bool modules_have_stubs; /* which Linux adds to their text as it loads them */

	/* Where the code at address leads if it is one jump and nothing more, or 0. */
	uint64_t (*jump_target)(struct cursor code, uint64_t address);

	/* Whether a function that begins with this code may make the frame pointer its own. */
	bool (*sets_frame_pointer)(struct cursor code);

	uint8_t instruction_bytes; /* 0 if their sizes differ */
	uint8_t mode_bit;	   /* of a function's symbol, which tells its instruction set */

	/* Types of relocation. The last two are those of a module's DWARF; 0 without modules. */
	uint32_t irelative, absolute_32, absolute_64;

	int capstone_arch, capstone_mode, capstone_syntax;
	/* Whether Capstone's text is of a jump or call to a fixed address, and to which. */
	bool (*branch_target)(const char *mnemonic, const char *operands, uint64_t *target);
};

struct code_site;

/* How a kernel calls Xen. In an architecture that lacks this, find_site is NULL. */
struct arch_hypercalls {
	uint8_t number;	      /* the register that has its number */
	uint8_t arguments[3]; /* those that have its first arguments, as they do a system call's */
	uint64_t clobbered;   /* the mask of those that it changes */
	uint8_t stub_bytes;   /* of each stub in a hypercall page */
	uint8_t max_bytes;    /* of the instruction */

	/* Of the hypercall at or before that offset; with is_return, of the call before it. */
	void (*find_site)(struct cursor function, size_t offset, bool is_return,
			  struct code_site *site);
};

struct arch {
	const char *name;	   /* for people */
	const char *uname_pattern; /* fnmatch's, for what uname -m says */
	uint16_t elf_machine;
	uint8_t word_size;
	uint8_t page_bits;	   /* of Linux's pages, as it is usually built */
	const struct arch *compat; /* that of the 32-bit programs it runs; or NULL */

	struct arch_registers registers;
	struct arch_frames frames;
	struct arch_addresses addresses;
	struct arch_paging paging;
	struct arch_code code;
	struct arch_hypercalls hypercalls;
};

/* It has no registers, ranges or functions. */
extern const struct arch arch_unknown;

/* The one that xprof was built for. */
extern const struct arch *const host_arch;

/*
 * By a recording's architecture, which is x86-64 if it does not say. Never NULL, and never a compat
 * one: a 64-bit kernel gives that name to a process that asks for it.
 */
const struct arch *arch_by_name(const char *uname_machine);

/* By ELF's e_machine. Never NULL. The file's word size may differ from the table's, as in x32. */
const struct arch *arch_by_elf_machine(uint32_t machine);

/* For a list of symbols, which names no machine: whose Linux may have code there. Never NULL. */
const struct arch *arch_by_linux_address(uint64_t address);

static inline bool arch_has_link_register(const struct arch *arch)
{
	return arch->registers.perf_link;
}

/* That of a program with such words, under a kernel of this one. Never NULL. */
static inline const struct arch *arch_of_program(const struct arch *arch, uint32_t word_size)
{
	if (word_size == arch->word_size)
		return arch;
	return word_size == 4 && arch->compat ? arch->compat : &arch_unknown;
}
