/* Packs recordings with the files of the images that their samples are in. */
#pragma once

#include <xprof/code.h>
#include <xprof/report.h>

/*
 * Writes to fd. The request needs a renamer, and its inputs may be folders of segments; its filter
 * chooses the images, never the samples. The packer comes in new but for with_source, and goes out
 * with the account. *profile has the recordings' warnings.
 */
MUST_CHECK struct error *archive_write(struct report_request *request, int fd,
				       struct packer *packer, struct profile **profile);
