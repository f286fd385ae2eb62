/* Posts to a store with its credentials, reads the answer, and backs off. */
#include "post.h"

#include <fnmatch.h>
#include <string.h>

#include <xprof/base/http.h>
#include <xprof/base/map.h>

#define SILENCE_SECONDS 20
#define TOTAL_SECONDS 60
#define FIRST_DELAY (500 * NS_PER_MS)
#define LONGEST_DELAY (60 * NS_PER_S)
#define ANSWER_MAX_BYTES 400

static const struct {
	const char *name, *path, *port;
} stores[] = {
	[STORE_PYROSCOPE] = { "Pyroscope", "/push.v1.PusherService/Push", "4040" },
	[STORE_PARCA] = { "Parca", "/api/profiles/writeraw", "7070" },
};

struct post_attempt {
	struct http_request request;
	struct buffer answer; /* its beginning */
};

static bool matches(const char *pattern, const char *text)
{
	return fnmatch(pattern, text, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static bool is_plain_loopback(const char *url)
{
	return matches(
		"http://@(localhost|127.+([0-9]).+([0-9]).+([0-9])|\\[::1\\])?(:+([0-9]))?(/*)",
		url);
}

/* No message has the URL until it is known to be free of secrets. */
struct error *push_target_check(const struct push_target *target)
{
	const struct store_access *access = &target->access;
	const char *url = target->url;

	if (strchr(url, '@') || strchr(url, '?'))
		return error_new("the URL has a password or a query, which others could see; put "
				 "secrets in a file of credentials");
	if (!matches("http?(s)://[![:space:][:cntrl:]/#]*([![:space:][:cntrl:]#])", url))
		return error_new("'%s' is no URL; write it like http://server:%s", url,
				 stores[target->kind].port);
	if ((access->password || access->token) && matches("http:*", url) &&
	    !is_plain_loopback(url))
		return error_new("the credentials would cross the network in the clear; use https");
	return NULL;
}

static struct error *keep_answer(struct http_request *request, const void *bytes, size_t size)
{
	struct buffer *answer = &CONTAINER_OF(request, struct post_attempt, request)->answer;

	buffer_append(answer, bytes, MIN(size, ANSWER_MAX_BYTES - answer->len));
	return NULL;
}

static void post_attempt_deinit(struct post_attempt *attempt)
{
	http_request_deinit(&attempt->request);
	buffer_deinit(&attempt->answer);
}

static void add_option(struct http_request *request, const char *name, const char *first,
		       const char *between, const char *second)
{
	AUTO_BUFFER struct buffer value = { 0 };

	buffer_printf(&value, "%s%s%s", first, between, second);
	request->options.failed |= value.failed;
	http_option(request, name, buffer_string(&value));
}

/* No redirection is followed: it could take the profile, or the credentials, anywhere. */
static struct error *send_once(const struct push_target *target, struct http_request *request)
{
	const struct store_access *access = &target->access;
	AUTO_BUFFER struct buffer url = { 0 };
	size_t length = strlen(target->url);

	while (target->url[length - 1] == '/')
		length--;
	buffer_printf(&url, "%.*s%s", (int)length, target->url, stores[target->kind].path);
	http_limit_time(request, SILENCE_SECONDS, TOTAL_SECONDS);
	http_option(request, "header", "Content-Type: application/json");
	http_option(request, "header", "Expect:");
	/* curl would hand even this to the environment's proxy, with the credentials in the clear.
	 */
	if (is_plain_loopback(target->url))
		http_option(request, "noproxy", "*");
	if (access->password)
		add_option(request, "user", access->user, ":", access->password);
	if (access->token)
		add_option(request, "header", "Authorization", ": Bearer ", access->token);
	if (access->tenant)
		add_option(request, "header", "X-Scope-OrgID", ": ", access->tenant);
	if (access->ca_file)
		http_option(request, "cacert", access->ca_file);
	return http_send(request, buffer_string(&url));
}

static const char *remedy_for(enum store_kind kind, unsigned int status)
{
	if (status == 401 || status == 403)
		return "check the credentials and the tenant";
	if (status == 400 && kind == STORE_PYROSCOPE)
		return "for a recording over an hour old, raise its validation.reject-older-than";
	if (status == 400 || status == 413 || status == 429)
		return "raise the limits of the server, or of its proxy";
	return status < 500 ? "check the URL" : "see its log";
}

static struct error *judge(const struct push_target *target, struct post_attempt *attempt)
{
	const unsigned int status = attempt->request.status;
	const char *type = http_header(&attempt->request, "Content-Type") ?: "";
	const bool is_page = strncasecmp(type, "text/html", strlen("text/html")) == 0;

	/* Parca answers a path that it does not know with its front page, as a login's does. */
	if (status / 100 == 2)
		return is_page ? error_new("the answer is a web page; check the URL") : NULL;

	const char *text = is_page ? "" : buffer_string(&attempt->answer);

	return error_advise(error_new("status %u%s%.*s", status, *text ? ": " : "",
				      (int)strcspn(text, "\r\n"), text),
			    "%s", remedy_for(target->kind, status));
}

static bool may_pass(const struct http_request *request)
{
	const unsigned int status = request->status;

	return request->was_cut_off || status == 408 || status == 429 ||
	       (status >= 500 && status != 501);
}

/* With some chance in it, as the hosts of a pool all fail at the same moment. */
static uint64_t delay_after(struct http_request *request, unsigned int failures)
{
	const char *asked = http_header(request, "Retry-After") ?: "";
	const uint64_t delay = MIN(FIRST_DELAY << MIN(failures, 8), LONGEST_DELAY);

	if (*asked >= '0' && *asked <= '9')
		return MIN(strtoull(asked, NULL, 10), LONGEST_DELAY / NS_PER_S) * NS_PER_S;
	return delay + hash_u64(monotonic_ns()) % (delay / 2);
}

static void tell_of_retry(const struct push_target *target, const struct error *error,
			  uint64_t delay)
{
	AUTO_BUFFER struct buffer line = { 0 };

	buffer_printf(&line, "%s: %s; trying again in %.1f s", stores[target->kind].name,
		      error->cause, (double)delay / NS_PER_S);
	target->tell_user(buffer_string(&line));
}

struct error *store_post(const struct push_target *target, const struct buffer *json,
			 bool *is_about_content)
{
	for (unsigned int failures = 0;; failures++) {
		CLEANUP(post_attempt_deinit)
		struct post_attempt attempt = { .request = { .body = json,
							     .receive = keep_answer } };
		AUTO_ERROR struct error *error =
			send_once(target, &attempt.request) ?: judge(target, &attempt);
		const unsigned int status = attempt.request.status;

		*is_about_content = status == 400 || status == 413;
		if (!error)
			return NULL;
		if (failures == target->retries || !may_pass(&attempt.request))
			return error_wrap(TAKE(error), "%s at %s", stores[target->kind].name,
					  target->url);

		const uint64_t delay = delay_after(&attempt.request, failures);

		tell_of_retry(target, error, delay);
		sleep_ns(delay);
	}
}
