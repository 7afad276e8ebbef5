#include "report/worker.h"

#include "abi/installation.h"
#include "abi/libllama.h"
#include "base/random.h"
#include "base/text.h"
#include "cases/elements.h"
#include "check/worker.h"
#include "plugin/used_kernels.h"

#define MOST_REPETITIONS 7
// A slow device stops repeating after this, and ends its decode early.
#define TIMING_SECONDS 10
// An idle GPU has lowered its clocks.
#define WARMING_SECONDS 0.5
#define F16_ROUNDING 0x1p-11F

static const char prose[] =
    "The ferry left the harbour an hour before dawn, with forty passengers and a load of timber for the "
    "islands. By the time the sun was up, the wind had turned to the west, and the captain decided to take "
    "the "
    "longer way round the point. Nobody complained. The cook made coffee, two children counted the gulls "
    "that "
    "followed the boat, and an old man explained to anyone who would listen why the lighthouse had been "
    "built "
    "on the wrong rock in 1874. They arrived at noon, three hours late, and found the whole village waiting.";

struct session {
    ggml_backend_dev_t devices[REPORT_MAX_DEVICES];
    struct llama_model *model;
    struct llama_context *context;
    used_kernels_function *list_kernels; // NULL unless the device is Scoria's
    bool is_noisy;
    uint64_t random;
    llama_token tokens[LIBLLAMA_MAX_BATCH];
};

static struct measurement measurement;

static bool is_gpu(ggml_backend_dev_t device) {
    return ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_GPU ||
           ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_IGPU;
}

static bool is_same_card(ggml_backend_dev_t a, ggml_backend_dev_t b) {
    struct ggml_backend_dev_props first, second;
    ggml_backend_dev_get_props(a, &first);
    ggml_backend_dev_get_props(b, &second);
    return first.device_id && second.device_id ? strcmp(first.device_id, second.device_id) == 0
                                               : strcmp(first.description, second.description) == 0;
}

static void add_device(struct session *session, struct inventory *inventory, ggml_backend_dev_t device) {
    struct listed_device *listed = &inventory->devices[inventory->count];
    session->devices[inventory->count++] = device;
    TEXT_FORMAT(listed->name, "%s", ggml_backend_dev_name(device));
    TEXT_FORMAT(listed->backend, "%s", ggml_backend_reg_name(ggml_backend_dev_backend_reg(device)));
    TEXT_FORMAT(listed->description, "%s", ggml_backend_dev_description(device));
    size_t free_bytes = 0, total_bytes = 0;
    ggml_backend_dev_memory(device, &free_bytes, &total_bytes);
    listed->free_bytes = free_bytes;
    listed->total_bytes = total_bytes;
}

static void take_inventory(struct session *session, struct inventory *inventory, ggml_backend_dev_t tested) {
    ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    TEXT_FORMAT(inventory->ggml_version, "%s", ggml_version());
    TEXT_FORMAT(inventory->ggml_commit, "%s", ggml_commit());
    TEXT_FORMAT(inventory->cpu, "%s", cpu ? ggml_backend_dev_description(cpu) : "");
    add_device(session, inventory, tested);
    for (size_t i = 0; i < ggml_backend_reg_count() && inventory->count < REPORT_MAX_DEVICES; i++) {
        ggml_backend_reg_t registry = ggml_backend_reg_get(i);
        const bool is_other = strcmp(ggml_backend_reg_name(registry), inventory->devices[0].backend) != 0;
        ggml_backend_dev_t chosen = NULL;
        for (size_t j = is_other ? ggml_backend_reg_dev_count(registry) : 0; j-- > 0;) {
            ggml_backend_dev_t device = ggml_backend_reg_dev_get(registry, j);
            if (is_gpu(device) &&
                (!chosen || is_same_card(device, tested) || !is_same_card(chosen, tested))) {
                chosen = device;
            }
        }
        if (chosen) {
            add_device(session, inventory, chosen);
        }
    }
}

static void keep_warning(const char *text) {
    if (text_starts_with(text, "scoria: ") && !strstr(measurement.warnings, text + strlen("scoria: "))) {
        TEXT_APPEND(measurement.warnings, "%s", text + strlen("scoria: "));
    }
}

static bool add_noise(struct ggml_tensor *node, bool is_offered, void *context) {
    struct session *session = context;
    const enum op op = tensor_op(node);
    if (is_offered) {
        return session->is_noisy && (op == OP_MUL_MAT || op == OP_MUL_MAT_ID) && node->type == GGML_TYPE_F32;
    }
    for (float *value = node->data; value < (float *)node->data + ggml_nelements(node); value++) {
        *value *= 1 + random_float(&session->random, -F16_ROUNDING, F16_ROUNDING);
    }
    return true;
}

// Prose as far as it goes, if the model can read. Then seeded tokens.
static void choose_tokens(struct session *session) {
    const struct llama_vocab *vocabulary = llama_model_get_vocab(session->model);
    const enum llama_vocab_type type = llama_vocab_type(vocabulary);
    for (size_t i = 0; i < COUNT_OF(session->tokens); i++) {
        session->tokens[i] =
            (llama_token)random_integer(&session->random, 0, llama_vocab_n_tokens(vocabulary) - 1);
    }
    if (type >= LLAMA_VOCAB_TYPE_SPM && type <= LLAMA_VOCAB_TYPE_RWKV) {
        llama_tokenize(vocabulary, prose, sizeof prose - 1, session->tokens, COUNT_OF(session->tokens), true,
                       false);
    }
}

static bool open_model(struct session *session, const struct request *request, struct error *error) {
    ggml_backend_dev_t device = request->device == ON_THE_CPU ? NULL : session->devices[request->device];
    if (device) {
        session->list_kernels = (used_kernels_function *)ggml_backend_reg_get_proc_address(
            ggml_backend_dev_backend_reg(device), USED_KERNELS_FUNCTION);
    }
    if (session->list_kernels) {
        session->list_kernels(measurement.kernels, sizeof measurement.kernels);
    }
    struct llama_model *model = session->model =
        libllama_load_model(request->model, device, request->gpu_layers, error);
    if (!model) {
        return false;
    }
    if (llama_model_has_encoder(model) || !llama_model_has_decoder(model)) {
        return error_set(error, "the model has an encoder, and a report needs one that only predicts tokens");
    }
    measurement.model =
        (struct model_facts){"", llama_model_size(model), llama_model_n_params(model),
                             llama_model_n_layer(model), llama_vocab_n_tokens(llama_model_get_vocab(model))};
    llama_model_desc(model, measurement.model.description, sizeof measurement.model.description);
    choose_tokens(session);
    const uint32_t batch = (uint32_t)max_u64(device ? request->prompt_tokens : 0, REPORT_PROMPT_ROWS);
    const uint32_t cells = (uint32_t)max_u64(max_u64(batch, request->decoded_tokens), REPORT_ROWS);
    session->context = libllama_create_context(
        model,
        (struct context_request){cells, batch, .visit = device ? NULL : add_noise, .visitor = session});
    return session->context || error_set(error, "cannot make a context: %s", libllama_first_error());
}

static bool decode(struct session *session, int32_t first, int32_t count, bool wants_all,
                   struct error *error) {
    if (first == 0) {
        llama_memory_clear(llama_get_memory(session->context), false);
    }
    const bool ok = libllama_decode(session->context, session->tokens + first, count, wants_all);
    llama_synchronize(session->context);
    return ok || error_set(error, "decoding failed: %s", libllama_first_error());
}

static bool compute_logits(struct session *session, float *rows, struct error *error) {
    const size_t width = (size_t)measurement.model.vocabulary;
    for (int32_t done = 0, count = REPORT_PROMPT_ROWS; done < REPORT_ROWS; done += count, count = 1) {
        const float *logits =
            decode(session, done, count, true, error) ? llama_get_logits(session->context) : NULL;
        if (!logits) {
            return error_set(error, "the model gives no logits");
        }
        memcpy(rows + done * width, logits, count * width * sizeof *rows);
    }
    return true;
}

// Tokens a second in one run, or 0 on failure.
static double time_once(struct session *session, int32_t tokens, int32_t batch, struct error *error) {
    const double started = os_seconds();
    int32_t done = 0;
    for (; done < tokens && os_seconds() < started + TIMING_SECONDS; done += batch) {
        if (!decode(session, done, batch, false, error)) {
            return 0;
        }
    }
    return done / (os_seconds() - started);
}

// The median of some runs, after others that compile kernels and raise the clocks.
static double time_runs(struct session *session, int32_t tokens, int32_t batch, struct error *error) {
    time_once(session, batch, batch, error);
    const double warm = os_seconds() + WARMING_SECONDS;
    while (!error_is_set(error) && os_seconds() < warm) {
        time_once(session, batch, batch, error);
    }
    float speeds[MOST_REPETITIONS] = {0};
    size_t count = 0;
    const double deadline = os_seconds() + TIMING_SECONDS;
    while (!error_is_set(error) && count < MOST_REPETITIONS && os_seconds() < deadline) {
        speeds[count++] = (float)time_once(session, tokens, batch, error);
    }
    qsort(speeds, count, sizeof *speeds, elements_ascending);
    return speeds[count / 2];
}

static bool answer(struct session *session, const struct request *request) {
    struct error *error = &measurement.failure;
    float *rows = NULL;
    size_t bytes = 0;
    session->is_noisy = request->kind == REQUEST_NOISY_LOGITS;
    const bool is_open = session->context || open_model(session, request, error);
    if (is_open && request->kind == REQUEST_SPEED) {
        measurement.prompt_speed = time_runs(session, request->prompt_tokens, request->prompt_tokens, error);
        measurement.decode_speed = time_runs(session, request->decoded_tokens, 1, error);
    } else if (is_open) {
        bytes = (size_t)REPORT_ROWS * measurement.model.vocabulary * sizeof *rows;
        rows = malloc(bytes);
        rows ? compute_logits(session, rows, error) : error_set(error, "out of host memory");
    }
    if (session->list_kernels) {
        session->list_kernels(measurement.kernels, sizeof measurement.kernels);
    }
    const bool ok = channel_send(channel_to_parent(), &measurement, sizeof measurement) &&
                    !error_is_set(error) && channel_send(channel_to_parent(), rows, bytes);
    free(rows);
    return ok;
}

int report_worker_run(const char *llama_folder, const char *backend, const char *device,
                      const char *other_backend) {
    static struct session session;
    struct inventory inventory = {0};
    ggml_backend_dev_t tested = worker_find_device(llama_folder, backend, device, &inventory.failure);
    const bool is_open = tested && installation_open_llama(&inventory.failure);
    if (is_open) {
        if (*other_backend) {
            ggml_backend_load(other_backend);
        }
        libllama_pass_warnings_to(keep_warning);
        take_inventory(&session, &inventory, tested);
    }
    if (!channel_send(channel_to_parent(), &inventory, sizeof inventory) || !is_open) {
        return EXIT_FAILURE;
    }
    struct request request;
    while (channel_receive(channel_to_parent(), &request, sizeof request) && answer(&session, &request)) {
    }
    llama_free(session.context);
    llama_model_free(session.model);
    return EXIT_SUCCESS;
}
