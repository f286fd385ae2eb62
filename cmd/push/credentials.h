/* The file that says how a store is to be reached. */
#pragma once

#include <xprof/report/push.h>

/* The access points into text. No error holds anything of the file. */
MUST_CHECK struct error *credentials_read(const char *path, struct buffer *text,
					  struct store_access *access);
