/* A function's attributes, which may be those of what it is a copy or a definition of. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#define MAX_ORIGINS 16

/* As dwarf_attr_integrate, which looks for what is in a supplementary file in the wrong one. */
static inline Dwarf_Attribute *die_origin_attribute(Dwarf_Die *die, unsigned int name,
						    Dwarf_Attribute *attribute)
{
	Dwarf_Die at = *die;

	for (int steps = 0; steps < MAX_ORIGINS; steps++) {
		if (dwarf_attr(&at, name, attribute))
			return attribute;
		if (!dwarf_attr(&at, DW_AT_abstract_origin, attribute) &&
		    !dwarf_attr(&at, DW_AT_specification, attribute))
			break;
		if (attribute->form == DW_FORM_ref_sup4)
			attribute->form = DW_FORM_GNU_ref_alt;
		if (!dwarf_formref_die(attribute, &at))
			break;
	}
	return NULL;
}
