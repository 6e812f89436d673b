#include "server.h"

#include "answers.h"
#include "budget.h"
#include "document.h"
#include "fail.h"
#include "io.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

#define IDLE_SECONDS 60U
#define REQUEST_BYTES ((size_t)256 << 10)
#define STACK_BYTES ((size_t)2 << 20)
#define MOST_PIXELS 16384
#define LATEST_TIME (INT64_MAX / 2)

static const struct {
    const char *path;
    rt_answerer *answer;
    size_t most_ids;
} routes[] = {
    {"overview", rt_answer_overview},
    {"detail", rt_answer_detail, 500},
    {"profile", rt_answer_profile, 30000},
};

static enum MHD_Result respond(const struct rt_server *server, struct MHD_Connection *connection,
                               unsigned status, const char *type, const struct rt_buffer *body)
{
    const char *const headers[][2] = {
        {"Content-Type", type},
        {"Cache-Control", "no-store"},
        {"X-Content-Type-Options", "nosniff"},
        {"Referrer-Policy", "no-referrer"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"Content-Security-Policy", server->policy.bytes},
        {"Allow", "GET"},
    };
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body->size, body->bytes, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    enum MHD_Result result = MHD_YES;
    for (size_t index = 0; result == MHD_YES && index < RT_COUNT(headers); index++)
        result = MHD_add_response_header(response, headers[index][0], headers[index][1]);
    if (result == MHD_YES)
        result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result refuse(const struct rt_server *server, struct MHD_Connection *connection,
                              unsigned status, const char *message)
{
    /* On the stack, so that running out of memory can still be reported. */
    char text[sizeof(struct rt_error) + 1];
    struct rt_buffer body = {text, (size_t)snprintf(text, sizeof text, "%s\n", message)};
    return respond(server, connection, status, "text/plain; charset=utf-8", &body);
}

/* A page from elsewhere can get its own name to mean this machine, but can't keep its browser from sending
 * that name. The port may be any, since ssh -L forwards from one of the user's choice. */
static bool is_local(const char *host)
{
    size_t length = host ? strcspn(host, ":") : 0;
    uint64_t port;
    return length == strlen("localhost") &&
           (strncasecmp(host, "localhost", length) == 0 || strncmp(host, "127.0.0.1", length) == 0) &&
           (!host[length] || (rt_parse_count(host + length + 1, &port) && port <= UINT16_MAX));
}

/* What follows "/TOKEN/", or NULL. How long this takes says nothing of how much of the token was right. */
static const char *after_token(const struct rt_server *server, const char *path)
{
    const size_t length = sizeof server->token - 1;
    if (strnlen(path, length + 2) < length + 2 || path[0] != '/' || path[length + 1] != '/')
        return NULL;
    volatile unsigned difference = 0;
    for (size_t index = 0; index < length; index++)
        difference |= (unsigned char)path[index + 1] ^ (unsigned char)server->token[index];
    return difference ? NULL : path + length + 2;
}

static const char *argument(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, name);
}

/* Numbers with commas between them. `*ids` is the caller's to free. */
static int parse_ids(const char *text, size_t most, uint32_t **ids, size_t *count, struct rt_error *error)
{
    *ids = rt_allocate(strlen(text) / 2 + 1, sizeof **ids);
    if (!*ids)
        return rt_fail_memory(error);
    while (*text) {
        char digits[sizeof "999999999"] = {0};
        size_t length = strcspn(text, ",");
        uint64_t id;
        memcpy(digits, text, RT_MIN(length, sizeof digits - 1));
        if (length >= sizeof digits || !rt_parse_count(digits, &id) || *count == most ||
            (text[length] && !text[length + 1]))
            return rt_fail(error, -EINVAL, "ids must be at most %zu numbers, with commas between them", most);
        (*ids)[(*count)++] = (uint32_t)id;
        text += length + (text[length] != 0);
    }
    return 0;
}

static int parse_question(struct MHD_Connection *connection, struct rt_question *question,
                          struct rt_error *error)
{
    const char *begin = argument(connection, "begin");
    const char *end = argument(connection, "end");
    const char *pixels = argument(connection, "pixels");
    const char *profile = argument(connection, "profile");
    question->has_range = begin || end;
    if (question->has_range &&
        !(begin && end && rt_parse_count(begin, &question->begin) && rt_parse_count(end, &question->end) &&
          question->begin < question->end && question->end <= LATEST_TIME))
        return rt_fail(error, -EINVAL, "begin and end must be whole nanoseconds, and in that order");
    if (pixels &&
        !(rt_parse_count(pixels, &question->pixels) && question->pixels && question->pixels <= MOST_PIXELS))
        return rt_fail(error, -EINVAL, "pixels must be from 1 to %d", MOST_PIXELS);
    for (enum rt_profile_kind kind = RT_PROFILE_CPU; profile && kind < RT_PROFILE_KIND_COUNT; kind++)
        if (strcmp(profile, rt_profile_type(kind)->name) == 0)
            question->profile = kind;
    return profile && !question->profile ? rt_fail(error, -EINVAL, "there is no such profile") : 0;
}

static enum MHD_Result answer(const struct rt_server *server, struct MHD_Connection *connection, size_t route)
{
    struct rt_question question = {0};
    struct rt_buffer body = {0};
    struct rt_error error;
    uint32_t *ids = NULL;
    const char *listed = argument(connection, "ids");
    int result = parse_question(connection, &question, &error);
    if (!result && listed)
        result = parse_ids(listed, routes[route].most_ids, &ids, &question.id_count, &error);
    question.ids = ids;
    if (!result)
        result = routes[route].answer(server->view, &question, &body, &error);
    if (result == -ENOMEM || (!result && body.failed))
        result =
            rt_fail(&error, -ENOMEM, "%s",
                    rt_budget_exceeded() ? "this needs more memory than rt-view may use; see its --max-memory"
                                         : "rt-view is out of memory");
    unsigned status = result == -EINVAL ? MHD_HTTP_BAD_REQUEST : MHD_HTTP_INTERNAL_SERVER_ERROR;
    enum MHD_Result sent = result ? refuse(server, connection, status, error.message)
                                  : respond(server, connection, MHD_HTTP_OK, "application/json", &body);
    rt_free(ids);
    rt_buffer_free(&body);
    return sent;
}

static struct rt_guest *guest_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void note_connection(void *guests, struct MHD_Connection *connection, void **guest,
                            enum MHD_ConnectionNotificationCode code)
{
    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        *guest = rt_guests_admit(
            guests, MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    else
        rt_guests_leave(guests, *guest);
}

static void note_completion(void *guests, struct MHD_Connection *connection, void **request,
                            enum MHD_RequestTerminationCode code)
{
    (void)request;
    (void)code;
    rt_guests_serve(guests, guest_of(connection), false);
}

static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *url,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **request)
{
    (void)version;
    (void)upload;
    struct rt_server *server = context;
    const char *path = after_token(server, url);
    if (!is_local(MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST)))
        return refuse(server, connection, MHD_HTTP_FORBIDDEN,
                      "rt-view answers only to 127.0.0.1 and localhost.");
    if (!path)
        return refuse(server, connection, MHD_HTTP_FORBIDDEN,
                      "Use the whole address that rt-view printed. It is a new one each time.");
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0)
        return refuse(server, connection, MHD_HTTP_METHOD_NOT_ALLOWED, "rt-view answers only GET.");
    /* An answer at the first call, which comes before any body, would close the connection. */
    if (!*request || *upload_size) {
        *request = context;
        *upload_size = 0;
        return MHD_YES;
    }
    rt_guests_serve(&server->guests, guest_of(connection), true);
    if (!*path)
        return respond(server, connection, MHD_HTTP_OK, "text/html; charset=utf-8", &server->page);
    for (size_t route = 0; route < RT_COUNT(routes); route++)
        if (strcmp(path, routes[route].path) == 0)
            return answer(server, connection, route);
    return refuse(server, connection, MHD_HTTP_NOT_FOUND, "There is nothing at this address.");
}

static int make_token(struct rt_server *server, struct rt_error *error)
{
    uint8_t bytes[RT_TOKEN_BYTES];
    int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? rt_errno() : rt_read_some(fd, bytes, sizeof bytes);
    rt_close(&fd);
    if (count != sizeof bytes)
        return rt_fail(error, -EIO, "can't read /dev/urandom, for the token that keeps other users out");
    for (size_t index = 0; index < sizeof bytes; index++)
        snprintf(server->token + 2 * index, sizeof "ff", "%02x", bytes[index]);
    return 0;
}

int rt_server_open(struct rt_server *server, uint16_t port, struct rt_error *error)
{
    *server = (struct rt_server){.socket = socket(AF_INET, SOCK_STREAM, 0),
                                 .guests.lock = PTHREAD_MUTEX_INITIALIZER};
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    if (server->socket < 0 || fcntl(server->socket, F_SETFD, FD_CLOEXEC) ||
        setsockopt(server->socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(server->socket, (struct sockaddr *)&address, size) || listen(server->socket, SOMAXCONN) ||
        getsockname(server->socket, (struct sockaddr *)&address, &size)) {
        int code = rt_errno();
        return rt_fail(error, code, "can't listen on 127.0.0.1:%u: %s%s", port, strerror(-code),
                       port ? "; choose another --port, or leave it out for a free one" : "");
    }
    server->port = ntohs(address.sin_port);
    return make_token(server, error);
}

int rt_server_start(struct rt_server *server, struct rt_view *view, struct rt_error *error)
{
    server->view = view;
    rt_document_begin(&server->page, rt_text_of(view->title), true);
    rt_document_end(&server->page);
    rt_document_put_policy(&server->policy, true);
    rt_buffer_put_string(&server->policy, "; frame-ancestors 'none'");
    rt_buffer_string(&server->policy);
    if (server->page.failed || server->policy.failed)
        return rt_fail_memory(error);
    /* With a thread for each connection, a slow profile holds up no zoom. */
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, handle,
        server, MHD_OPTION_LISTEN_SOCKET, server->socket, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)RT_GUEST_PLACES, MHD_OPTION_NOTIFY_CONNECTION, note_connection, &server->guests,
        MHD_OPTION_NOTIFY_COMPLETED, note_completion, &server->guests, MHD_OPTION_CONNECTION_TIMEOUT,
        IDLE_SECONDS, MHD_OPTION_CONNECTION_MEMORY_LIMIT, REQUEST_BYTES, MHD_OPTION_THREAD_STACK_SIZE,
        STACK_BYTES, MHD_OPTION_END);
    int code = rt_errno();
    /* Some of its failures close the socket and some don't. */
    server->socket = -1;
    if (server->daemon)
        return 0;
    return rt_fail(error, code, "can't start the web server: %s",
                   code == -EAGAIN ? RT_NO_THREAD : strerror(-code));
}

void rt_server_close(struct rt_server *server)
{
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    rt_close(&server->socket);
    rt_buffer_free(&server->page);
    rt_buffer_free(&server->policy);
}
