/* The JSON report's list of domains, and its findings. */
#pragma once

#include "profile.h"

/* Followed by a comma. */
void json_domain_fields(const struct domain *domain, FILE *to);

/* Each writes the items of an array, without its brackets. */
void json_domains(const struct profile *profile, FILE *to);
void json_findings(const struct profile *profile, FILE *to);

/* Those of a row. The service is NULL for work that is assigned to no guest. */
void json_service_fields(const struct service *service, FILE *to);
