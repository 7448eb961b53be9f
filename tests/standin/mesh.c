#include "mesh.h"
#include "standin.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    POLL_MS = 10
};

static void move_bytes(mesh_line *line) {
    if (line->written < line->out.length) {
        ssize_t sent = send(line->socket, line->out.text + line->written,
                            line->out.length - line->written, MSG_NOSIGNAL | MSG_DONTWAIT);
        line->written += sent > 0 ? (size_t)sent : 0;
    }
    if (line->written == line->out.length)
        line->written = line->out.length = 0;
    char chunk[1 << 16];
    ssize_t got = recv(line->socket, chunk, sizeof chunk, MSG_DONTWAIT);
    if (got > 0)
        text_append_bytes(&line->in, chunk, (size_t)got);
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        line->closed = true;
}

/* One turn of waiting for that member. */
static bool pump(mesh *net, int member) {
    if (net->lines[member].closed)
        net->dead_peer = member;
    if (net->aborted || net->dead_peer >= 0)
        return false;
    int size = net->host.group.size;
    struct pollfd waits[size];
    for (int i = 0; i < size; i++)
        waits[i] = (struct pollfd){net->lines[i].closed ? -1 : net->lines[i].socket,
                                   net->lines[i].out.length ? POLLIN | POLLOUT : POLLIN, 0};
    if (poll(waits, (nfds_t)size, POLL_MS) > 0)
        for (int i = 0; i < size; i++)
            if (waits[i].revents)
                move_bytes(&net->lines[i]);
    return true;
}

static bool send_bytes(culprit_host *host, int member, const void *bytes, size_t length) {
    mesh_line *line = &((mesh *)host)->lines[member];
    text_append_bytes(member == host->group.index ? &line->in : &line->out, bytes, length);
    return true;
}

static bool receive_bytes(culprit_host *host, int member, void *bytes, size_t length) {
    mesh *net = (mesh *)host;
    mesh_line *line = &net->lines[member];
    while (line->in.length - line->taken < length)
        if (!pump(net, member))
            return false;
    memcpy(bytes, line->in.text + line->taken, length);
    line->taken += length;
    if (line->taken == line->in.length)
        line->taken = line->in.length = 0;
    return true;
}

bool mesh_flush(mesh *net) {
    for (int member = 0; member < net->host.group.size; member++)
        while (net->lines[member].out.length > 0)
            if (!pump(net, member))
                return false;
    return true;
}

static void ignore(culprit_host *host) {
    (void)host;
}

void mesh_init(mesh *net, int size, int index) {
    net->host = (culprit_host){.group = {.size = size, .index = index},
                               .progress = ignore,
                               .collective_begin = ignore,
                               .collective_end = ignore,
                               .send = send_bytes,
                               .receive = receive_bytes};
    net->dead_peer = -1;
    net->lines = allocate((size_t)size, sizeof *net->lines);
    for (int member = 0; member < size; member++)
        net->lines[member].socket = -1;
}

/* In the abstract namespace, which leaves no file behind but ends at a network namespace. */
static struct sockaddr_un address_of(const char *name, int listener, int caller) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *folder = getenv("STANDIN_SOCKETS");
    field_format(address.sun_path + !folder, sizeof address.sun_path - 1, "%s/%s-%d-%d",
                 folder ? folder : "", name, listener, caller);
    return address;
}

static int answer(mesh *net, struct sockaddr_un address) {
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), line = -1;
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 1))
        standin_refuse("two processes claim one rank of a communicator: %s", strerror(errno));
    while (line < 0 && !net->aborted)
        if (poll(&(struct pollfd){listener, POLLIN, 0}, 1, POLL_MS) > 0)
            line = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    close(listener);
    unlink(address.sun_path); /* an abstract one is the empty path */
    return line;
}

static int call(mesh *net, struct sockaddr_un address) {
    int line = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    while (connect(line, (struct sockaddr *)&address, sizeof address) != 0 && !net->aborted)
        clock_sleep(2e-3);
    return line;
}

bool mesh_connect(mesh *net, const char *name) {
    int own = net->host.group.index;
    for (int member = 0; member < net->host.group.size && !net->aborted; member++)
        if (member != own)
            net->lines[member].socket = member < own ? call(net, address_of(name, member, own))
                                                     : answer(net, address_of(name, own, member));
    return !net->aborted;
}

void mesh_free(mesh *net) {
    for (int member = 0; member < net->host.group.size; member++) {
        if (net->lines[member].socket >= 0)
            close(net->lines[member].socket);
        free(net->lines[member].in.text);
        free(net->lines[member].out.text);
    }
    free(net->lines);
}
