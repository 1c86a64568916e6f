#include "coordinator/http/reply.h"

#include "common/text.h"
#include "coordinator/http/routes.h"

#include <event2/buffer.h>
#include <event2/http.h>

void kf_http_send(struct evhttp_request *request, int status, const char *content_type,
                  const char *policy)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    struct evbuffer *body = evhttp_request_get_output_buffer(request);
    size_t size = evbuffer_get_length(body);
    struct kf_arena arena = {0};
    evhttp_add_header(headers, "Allow", "GET, HEAD");
    evhttp_add_header(headers, "Content-Type", content_type);
    evhttp_add_header(headers, "Content-Length", kf_arena_printf(&arena, "%zu", size));
    evhttp_add_header(headers, "Content-Security-Policy",
                      kf_arena_printf(&arena, "%s; frame-ancestors 'none'",
                                      kf_text_or(policy, "default-src 'none'")));
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Cache-Control", "no-store");
    evhttp_add_header(headers, "Connection", "close");
    if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
        evbuffer_drain(body, size);
    evhttp_send_reply(request, status, NULL, NULL);
    kf_arena_done(&arena);
}

void kf_http_send_text(struct evhttp_request *request, int status, const char *line)
{
    evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n", line);
    kf_http_send(request, status, KF_PLAIN_TEXT, NULL);
}
