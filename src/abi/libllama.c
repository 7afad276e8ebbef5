#include "abi/libllama.h"

#include "base/os.h"

#define ROOM_BYTES 1024

// The callee of such a call ignores the bytes beyond those that it expects, on every ABI here.
union roomy {
    struct llama_model_params model;
    struct llama_context_params context;
    struct llama_batch batch;
    char room[ROOM_BYTES];
};

// Through a variable, so that the compiler does not hold the call to the header's prototype.
static os_function *retyped(os_function *function) {
    os_function *volatile hidden = function;
    return hidden;
}
#define AS(result, function, ...) ((result (*)(__VA_ARGS__))retyped((os_function *)(function)))

static union roomy model_defaults(void) {
    return AS(union roomy, llama_model_default_params, void)();
}

static union roomy context_defaults(void) {
    return AS(union roomy, llama_context_default_params, void)();
}

static union roomy batch_of(const llama_token *tokens, int32_t count) {
    return AS(union roomy, llama_batch_get_one, const llama_token *, int32_t)(tokens, count);
}

bool libllama_check_structs(struct error *error) {
    const struct llama_model_params model = model_defaults().model;
    const struct llama_context_params context = context_defaults().context;
    const llama_token token = 0;
    const struct llama_batch batch = batch_of(&token, 1).batch;
    const bool model_matches = !model.devices && model.n_gpu_layers == -1 &&
                               model.split_mode == LLAMA_SPLIT_MODE_LAYER && !model.check_tensors &&
                               model.use_extra_bufts && !model.no_host;
    const bool context_matches = context.n_ubatch > 1 && context.n_batch >= context.n_ubatch &&
                                 context.n_threads == GGML_DEFAULT_N_THREADS &&
                                 context.n_threads_batch == GGML_DEFAULT_N_THREADS &&
                                 context.flash_attn_type == LLAMA_FLASH_ATTN_TYPE_AUTO && !context.cb_eval &&
                                 context.type_k == GGML_TYPE_F16 && context.type_v == GGML_TYPE_F16;
    return (model_matches && context_matches && batch.n_tokens == 1 && batch.token == &token &&
            !batch.logits) ||
           error_set(error, "its libllama has changed the structs of its parameters");
}

static struct error first_error;
static void (*listener)(const char *text);

static void take_message(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level == GGML_LOG_LEVEL_ERROR) {
        error_set(&first_error, "%.*s", (int)strcspn(text, "\n"), text);
    } else if (level == GGML_LOG_LEVEL_WARN && listener) {
        listener(text);
    }
}

const char *libllama_first_error(void) {
    return first_error.text;
}

void libllama_pass_warnings_to(void (*listen)(const char *text)) {
    listener = listen;
    llama_log_set(take_message, NULL);
}

struct llama_model *libllama_load_model(const char *path, ggml_backend_dev_t device, int32_t gpu_layers,
                                        struct error *error) {
    static ggml_backend_dev_t devices[2];
    devices[0] = device;
    union roomy parameters = model_defaults();
    parameters.model.devices = devices;
    parameters.model.n_gpu_layers = gpu_layers;
    parameters.model.use_extra_bufts = device != NULL; // those hold the CPU's weights in another order
    first_error = (struct error){0};
    llama_log_set(take_message, NULL);
    struct llama_model *model =
        AS(struct llama_model *, llama_model_load_from_file, const char *, union roomy)(path, parameters);
    if (!model) {
        error_set(error, "cannot load %s: %s", path, first_error.text);
    }
    return model;
}

struct llama_context *libllama_create_context(struct llama_model *model, struct context_request request) {
    union roomy roomy = context_defaults();
    struct llama_context_params *parameters = &roomy.context;
    parameters->n_ctx = request.cells;
    parameters->n_batch = parameters->n_ubatch = request.batch;
    parameters->n_threads = parameters->n_threads_batch =
        request.threads ? request.threads : (int32_t)(os_processor_count() + 1) / 2;
    if (request.needs_flash_attention) {
        parameters->flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
    }
    if (request.cache_type) {
        parameters->type_k = parameters->type_v = *request.cache_type;
    }
    parameters->cb_eval = request.visit;
    parameters->cb_eval_user_data = request.visitor;
    return AS(struct llama_context *, llama_init_from_model, struct llama_model *, union roomy)(model, roomy);
}

bool libllama_decode(struct llama_context *context, const llama_token *tokens, int32_t count,
                     bool wants_all) {
    int8_t wanted[LIBLLAMA_MAX_BATCH];
    union roomy batch = batch_of(tokens, count);
    batch.batch.logits = wants_all ? memset(wanted, 1, (size_t)count) : NULL;
    return AS(int32_t, llama_decode, struct llama_context *, union roomy)(context, batch) == 0;
}
