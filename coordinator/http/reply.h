/* Every reply leaves through here, and so has the same protective headers. */
#pragma once

struct evhttp_request;

/* Sends what is in the request's output buffer. With a NULL policy, a browser may load nothing. */
void kf_http_send(struct evhttp_request *request, int status, const char *content_type,
                  const char *policy);
void kf_http_send_text(struct evhttp_request *request, int status, const char *line);
