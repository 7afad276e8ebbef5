#include "check/model.h"

#include <llama.h>
#include <string.h>

#include "base/os.h"
#include "base/random.h"

struct walk {
    struct check_run *run;
    uint64_t *seen; // a hash of each kind of node
    size_t seen_count, seen_capacity;
    struct error *error;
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
    FILE *stream = fmemopen(text, CASE_TEXT_BYTES - 1, "w");
    if (!stream) {
        return;
    }
    (void)fprintf(stream, "%s '%s'", ggml_op_desc(node), node->name);
    for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
        const struct ggml_tensor *source = node->src[slot];
        if (source) {
            (void)fprintf(stream, "%s %s", slot ? "," : " of", ggml_type_name(source->type));
        }
        for (int dim = 0; source && dim < ggml_n_dims(source); dim++) {
            (void)fprintf(stream, "%c%lld", dim ? 'x' : ' ', (long long)source->ne[dim]);
        }
    }
    (void)fclose(stream);
}

// Since every node is asked for, all earlier ones are computed by the time that the next is offered.
static bool visit(struct ggml_tensor *node, bool is_offered, void *context) {
    struct walk *walk = context;
    const char *only = walk->run->only_op;
    if (is_offered && !error_is_set(walk->error) && node->flags & GGML_TENSOR_FLAG_COMPUTE &&
        tensor_is_computed(node) && !ggml_is_empty(node) &&
        (!only || strcmp(only, ggml_op_name(node->op)) == 0) && is_new(walk, node)) {
        char text[CASE_TEXT_BYTES] = "";
        describe(node, text);
        run_add_node(walk->run, node, text, walk->error);
    }
    return is_offered || !error_is_set(walk->error);
}

static void keep_first_error(enum ggml_log_level level, const char *text, void *error) {
    if (level == GGML_LOG_LEVEL_ERROR) {
        error_set(error, "%.*s", (int)strcspn(text, "\n"), text);
    }
}

static bool decode(struct llama_model *model, struct walk *walk, int32_t count) {
    struct llama_context_params parameters = llama_context_default_params();
    parameters.n_ctx = count + 1;
    parameters.n_batch = parameters.n_ubatch = count;
    parameters.n_threads = parameters.n_threads_batch = (int32_t)(os_processor_count() + 1) / 2;
    parameters.cb_eval = visit;
    parameters.cb_eval_user_data = walk;
    struct llama_context *context = llama_init_from_model(model, parameters);
    llama_token *tokens = calloc(count, sizeof *tokens);
    uint64_t random = walk->run->seed;
    for (int32_t i = 0; tokens && i < count; i++) {
        tokens[i] =
            (llama_token)random_integer(&random, 0, llama_vocab_n_tokens(llama_model_get_vocab(model)) - 1);
    }
    const bool ok = context && tokens && llama_decode(context, llama_batch_get_one(tokens, count)) == 0 &&
                    llama_decode(context, llama_batch_get_one(tokens, 1)) == 0;
    free(tokens);
    llama_free(context);
    return ok;
}

bool model_add_nodes(struct check_run *run, const char *path, int32_t tokens, struct error *error) {
    static struct error cause;
    llama_log_set(keep_first_error, &cause);
    worker_load_llama_backends();
    struct llama_model_params parameters = llama_model_default_params();
    parameters.devices = (ggml_backend_dev_t[]){NULL};
    parameters.use_extra_bufts = false; // those hold the weights in another order
    run_show_progress(run, "loading the model");
    cause = (struct error){0};
    struct llama_model *model = llama_model_load_from_file(path, parameters);
    struct walk walk = {run, .error = error};
    if (!model || !decode(model, &walk, tokens)) {
        error_set(error, "cannot %s %s: %s", model ? "run" : "load", path, cause.text);
    } else if (run->count == 0) {
        error_set(error, "%s has no %s node", path, run->only_op);
    }
    llama_model_free(model);
    free(walk.seen);
    return !error_is_set(error);
}
