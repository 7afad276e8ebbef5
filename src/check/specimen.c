#include "check/specimen.h"

#include <string.h>
#include <sys/socket.h>

void specimen_init(struct specimen *specimen, const struct ggml_tensor *node) {
    *specimen = (struct specimen){0};
    const struct ggml_tensor *roots[SPECIMEN_SLOTS];
    for (int slot = 0; slot < SPECIMEN_SLOTS; slot++) {
        const struct ggml_tensor *tensor = slot == SPECIMEN_RESULT ? node : node->src[slot];
        if (!tensor) {
            specimen->slots[slot].root = -1;
            continue;
        }
        const struct ggml_tensor *root = roots[specimen->root_count] =
            tensor->view_src ? tensor->view_src : tensor;
        int index = 0;
        while (roots[index] != root) {
            index++;
        }
        specimen->root_count += index == specimen->root_count;
        specimen->roots[index] = *root;
        specimen->bytes[index] = root == node ? NULL : root->data;
        specimen->slots[slot] = (struct specimen_slot){*tensor, index, tensor != root};
    }
}

bool channel_send(int channel, const void *data, size_t bytes) {
    ssize_t sent = 0;
    for (size_t done = 0; done < bytes && sent >= 0; done += sent) {
        sent = send(channel, (const char *)data + done, bytes - done, MSG_NOSIGNAL);
    }
    return sent >= 0;
}

bool channel_receive(int channel, void *data, size_t bytes) {
    ssize_t received = 1;
    for (size_t done = 0; done < bytes && received > 0; done += received) {
        received = recv(channel, (char *)data + done, bytes - done, 0);
    }
    return received > 0;
}

bool specimen_send(int channel, const struct specimen *specimen) {
    bool ok = channel_send(channel, specimen, sizeof *specimen);
    for (int root = 0; ok && root < specimen->root_count; root++) {
        ok = !specimen->bytes[root] ||
             channel_send(channel, specimen->bytes[root], ggml_nbytes(&specimen->roots[root]));
    }
    return ok;
}

bool specimen_receive(int channel, struct specimen *specimen) {
    bool ok = channel_receive(channel, specimen, sizeof *specimen);
    specimen->root_count = ok ? specimen->root_count : 0;
    for (int root = 0; root < specimen->root_count; root++) {
        const size_t bytes = ggml_nbytes(&specimen->roots[root]);
        const bool is_sent = specimen->bytes[root] != NULL;
        specimen->bytes[root] = malloc(bytes + 1);
        ok = ok && specimen->bytes[root] &&
             (!is_sent || channel_receive(channel, specimen->bytes[root], bytes));
        if (ok && !is_sent) {
            memset(specimen->bytes[root], 0xff, bytes);
        }
    }
    return ok;
}

void specimen_release(struct specimen *specimen) {
    for (int root = 0; root < specimen->root_count; root++) {
        free(specimen->bytes[root]);
    }
}
