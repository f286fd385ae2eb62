/* Packs the chosen samples of recordings with the files of the images that they are in. */
#pragma once

#include <xprof/report/report.h>
#include <xprof/symbolize/code.h>

/* A test of samples that no filter can express. All zeroes passes everything. */
struct sample_test {
	bool (*passes)(void *opaque, const struct domain_def *domain,
		       const struct context_def *context, const struct image_def *innermost);
	void *opaque;
};

/*
 * Writes to fd. The request needs a symbolizer, and its inputs may be folders of segments. What its
 * filter or the test rejects leaves no trace. The packer comes in new but for with_source, and goes
 * out with the account. *profile has the recordings' warnings.
 */
MUST_CHECK struct error *archive_write(struct report_request *request, struct sample_test test,
				       int fd, struct packer *packer, struct profile **profile);

/* Passes the samples that a profile by application has chosen. */
MUST_CHECK struct error *sample_test_init(struct sample_test *test, const struct profile *profile);
void sample_test_deinit(struct sample_test *test);
