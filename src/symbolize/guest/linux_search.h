/* Finds out whether a guest runs Linux, and which. The result is the guest's linux_kernel. */
#pragma once

#include "guest.h"

/* When the guest is first seen. */
void linux_search_begin(struct guest_symbols *guest);

/* At each sample: a guest may still be booting, or start another kernel. */
void linux_search_continue(struct guest_symbols *guest, const struct sample_message *sample);

/* Tells the user which Linux was found, and what it does not give. */
void linux_search_tell(struct guest_symbols *guest);
