#include "check/model.h"

#include <string.h>

#include "abi/installation.h"
#include "abi/libllama.h"
#include "base/progress.h"
#include "base/random.h"
#include "base/text.h"

struct walk {
    struct check_run *run;
    uint64_t *seen; // a hash of each kind of node
    size_t seen_count, seen_capacity;
    struct error *error;
    size_t earlier_layers; // those of the graphs before this one
};

static uint64_t hash_layout(uint64_t hash, const struct ggml_tensor *tensor) {
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        hash = hash_mix(hash_mix(hash, tensor->ne[dim]), tensor->nb[dim]);
    }
    return hash_mix(hash, tensor->type);
}

// Layers differ only in their names and contents.
static uint64_t kind_of(const struct ggml_tensor *node) {
    uint64_t hash = hash_layout(node->op, node);
    for (size_t word = 0; word < COUNT_OF(node->op_params); word++) {
        hash = hash_mix(hash, (uint32_t)node->op_params[word]);
    }
    for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
        hash = node->src[slot] ? hash_layout(hash_mix(hash, slot), node->src[slot]) : hash;
    }
    return hash;
}

static bool is_new(struct walk *walk, const struct ggml_tensor *node) {
    uint64_t *seen = array_make_room(walk->seen, walk->seen_count, &walk->seen_capacity, sizeof *seen);
    if (!seen) {
        return error_set(walk->error, "out of host memory");
    }
    walk->seen = seen;
    const uint64_t kind = seen[walk->seen_count] = kind_of(node);
    while (*seen != kind) {
        seen++;
    }
    const bool is_last = seen == walk->seen + walk->seen_count;
    walk->seen_count += is_last;
    return is_last;
}

// Such as "MUL_MAT 'Qcur-0' of f16 576x576, f32 576x5".
static void describe(const struct ggml_tensor *node, char text[CASE_TEXT_BYTES]) {
    text_format(text, CASE_TEXT_BYTES, "%s '%s'", ggml_op_desc(node), node->name);
    for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
        const struct ggml_tensor *source = node->src[slot];
        if (source) {
            text_append(text, CASE_TEXT_BYTES, "%s %s", slot ? "," : " of", ggml_type_name(source->type));
        }
        for (int dim = 0; source && dim < ggml_n_dims(source); dim++) {
            text_append(text, CASE_TEXT_BYTES, "%c%lld", dim ? 'x' : ' ', (long long)source->ne[dim]);
        }
    }
}

// llama.cpp ends the names of a layer's nodes with its number.
static void count_layers(struct walk *walk, const struct ggml_tensor *node) {
    const char *dash = strrchr(node->name, '-');
    const size_t done = walk->earlier_layers + (dash ? strtoul(dash + 1, NULL, 10) + 1 : 0);
    if (done > walk->run->done && done <= walk->run->total) {
        walk->run->done = done;
        progress_show(done, walk->run->total, node->name);
    }
}

// Since every node is asked for, all earlier ones are computed by the time that the next is offered.
static bool visit(struct ggml_tensor *node, bool is_offered, void *context) {
    struct walk *walk = context;
    const char *only = walk->run->only_op;
    count_layers(walk, node);
    if (is_offered && !error_is_set(walk->error) && node->flags & GGML_TENSOR_FLAG_COMPUTE &&
        tensor_is_computed(node) && !ggml_is_empty(node) &&
        (!only || strcmp(only, ggml_op_name(node->op)) == 0) && is_new(walk, node)) {
        char text[CASE_TEXT_BYTES] = "";
        describe(node, text);
        run_add_node(walk->run, node, text, walk->error);
    }
    return is_offered || !error_is_set(walk->error);
}

static bool decode(struct llama_model *model, struct walk *walk, int32_t count) {
    struct llama_context *context =
        libllama_create_context(model, (struct context_request){(uint32_t)count + 1, (uint32_t)count,
                                                                .visit = visit, .visitor = walk});
    llama_token *tokens = calloc(count, sizeof *tokens);
    uint64_t random = walk->run->seed;
    for (int32_t i = 0; tokens && i < count; i++) {
        tokens[i] =
            (llama_token)random_integer(&random, 0, llama_vocab_n_tokens(llama_model_get_vocab(model)) - 1);
    }
    walk->run->total = 2 * (size_t)llama_model_n_layer(model);
    bool ok = context && tokens && libllama_decode(context, tokens, count, false);
    walk->earlier_layers = walk->run->total / 2;
    ok = ok && libllama_decode(context, tokens, 1, false);
    free(tokens);
    llama_free(context);
    return ok;
}

bool model_add_nodes(struct check_run *run, const char *path, int32_t tokens, struct error *error) {
    if (!installation_open_llama(error)) {
        return false;
    }
    libllama_pass_warnings_to(NULL);
    installation_load_backends(NULL);
    struct llama_model *model = libllama_load_model(path, NULL, -1, error);
    struct walk walk = {run, .error = error};
    if (!model || !decode(model, &walk, tokens)) {
        error_set(error, "cannot run %s: %s", path, libllama_first_error());
    } else if (run->count == 0) {
        error_set(error, "%s has no %s node", path, run->only_op);
    }
    llama_model_free(model);
    free(walk.seen);
    return !error_is_set(error);
}
