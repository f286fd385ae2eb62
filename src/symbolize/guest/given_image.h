/* The file that the user gave, or that xenstore named, for a guest's kernel. */
#pragma once

#include "guest.h"

/* An error is of a file that the user gave. One that cannot be checked yet is left waiting. */
MUST_CHECK struct error *given_image_open(struct guest_symbols *guest);

/* Checks a file that is waiting, if the sample shows that its kernel may have started. */
void given_image_retry(struct guest_symbols *guest, const struct sample_message *sample);
