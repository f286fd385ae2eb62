/* The work that dom0, driver domains and stub domains do for guests, and each guest's whole cost.
 */
#pragma once

#include "translate.h"

/* Lets the services of the present part find this account. */
MUST_CHECK struct error *index_guest(struct translator *translator, const struct domain *domain,
				     uint32_t account);

/* The id in the profile of the guest and device that the context serves; or 0. */
MUST_CHECK struct error *translate_service(struct translator *translator,
					   const struct context_def *context, uint32_t *id);

/* Counts samples towards their guest's cost, even if --domain leaves their backend out. */
void charge_guest(struct profile *profile, const struct context *context, uint32_t rejected,
		  uint64_t weight);

MUST_CHECK struct error *add_role(struct translator *translator, struct account *account,
				  struct domain_service service);

/* Call it once the domains have their labels. */
MUST_CHECK struct error *finish_backends(struct profile *profile);

/* Whoever is given a report on one domain must not learn the names of the others. */
void served_withhold_name(struct served_guest *guest, const struct filter *filter);

/* As a domain's label: "7 (web)". */
void append_served(struct buffer *out, struct served_guest guest);

bool is_cpu_time(const struct profile *profile, const struct context *context);
