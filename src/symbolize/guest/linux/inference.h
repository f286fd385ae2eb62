/*
 * What a kernel without BTF or data symbols does not say, found from values that are the same in
 * every boot. Whatever has no match, or more than one, stays unknown.
 */
#pragma once

#include "guest/memory.h"
#include "layout.h"

/* A task's ids, command and stack. Its mm and saved_sp stay 0. */
void infer_tasks(struct guest_plan *plan, struct guest_memory *memory,
		 const struct kallsyms *symbols);

#define MAX_REFERENCES 2048

/* Addresses that the short function there may have in its code, and more; gives their number. */
size_t infer_references(struct guest_memory *memory, const struct symtab *functions,
			uint64_t address, uint64_t found[MAX_REFERENCES]);

/* The head of the list of modules, or 0. */
uint64_t infer_module_list(struct guest_memory *memory, const struct kallsyms *symbols,
			   const struct symtab *functions);

/* All but a module's init code and build id, from one that is loaded. It needs the head. */
void infer_modules(struct module_layout *at, struct guest_memory *memory);
