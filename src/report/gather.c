#include "report/gather.h"

#include <math.h>

#include "base/progress.h"
#include "check/model.h"

#define LEAVING_SECONDS 10
#define NODE_TOKENS 32
// Of the free memory, for the weights. The rest is for the context.
#define WEIGHTS_SHARE 0.85

struct gathering {
    struct results *results;
    const struct report_job *job;
    struct process worker;
    float *reference;
    size_t steps_done;
};

static void show_step(struct gathering *gathering, const char *what, const char *where) {
    progress_clear();
    (void)fprintf(stderr, "[%zu/%zu] %s %s\n", ++gathering->steps_done,
                  2 + 2 * gathering->results->inventory.count, what, where);
}

static bool receive(struct gathering *gathering, void *data, size_t bytes, struct error *error) {
    struct process *worker = &gathering->worker;
    const bool has_news = channel_await(worker->channel, gathering->job->timeout_seconds);
    if (has_news && channel_receive(worker->channel, data, bytes)) {
        return true;
    }
    if (!has_news) {
        error_set(error, "no answer in %g s", gathering->job->timeout_seconds);
    }
    process_end(worker, has_news ? LEAVING_SECONDS : 0, error);
    return false;
}

static void stop_worker(struct gathering *gathering) {
    if (gathering->worker.handle) {
        process_hang_up(&gathering->worker);
        process_end(&gathering->worker, LEAVING_SECONDS, &(struct error){0});
    }
}

static bool start_worker(struct gathering *gathering, struct inventory *inventory, struct error *error) {
    const struct report_job *job = gathering->job;
    const char *const arguments[] = {
        "report", REPORT_WORKER_FLAG, job->llama_folder, job->backend, job->device, job->other_backend, NULL};
    if (!process_start_self(&gathering->worker, arguments, true, error) ||
        !receive(gathering, inventory, sizeof *inventory, error)) {
        return false;
    }
    worker_add_refusal(&gathering->worker, &inventory->failure);
    return !error_is_set(&inventory->failure) || error_set(error, "%s", inventory->failure.text);
}

// `measurement` keeps what it has if the worker is lost.
static bool ask(struct gathering *gathering, const struct request *request, struct measurement *measurement) {
    struct measurement answer;
    channel_send(gathering->worker.channel, request, sizeof *request);
    if (receive(gathering, &answer, sizeof answer, &measurement->failure)) {
        *measurement = answer;
    }
    return !error_is_set(&measurement->failure);
}

// For the caller to free. NULL on failure.
static float *ask_for_logits(struct gathering *gathering, const struct request *request,
                             struct measurement *measurement) {
    if (!ask(gathering, request, measurement)) {
        return NULL;
    }
    const size_t bytes = (size_t)REPORT_ROWS * measurement->model.vocabulary * sizeof(float);
    float *logits = malloc(bytes);
    if (!logits || !receive(gathering, logits, bytes, &measurement->failure)) {
        error_set(&measurement->failure, "out of host memory");
        free(logits);
        return NULL;
    }
    return logits;
}

static bool compare_logits(struct gathering *gathering, const struct request *request,
                           struct measurement *measurement, struct distances *distances) {
    float *logits = ask_for_logits(gathering, request, measurement);
    if (logits) {
        *distances =
            logits_compare(logits, gathering->reference, (size_t)gathering->results->model.vocabulary);
    }
    free(logits);
    return logits != NULL;
}

static bool compute_reference(struct gathering *gathering, struct error *error) {
    struct results *results = gathering->results;
    struct request request = results->request;
    struct measurement measurement = {0};
    show_step(gathering, "computing logits on", "the CPU");
    request.device = ON_THE_CPU;
    request.kind = REQUEST_LOGITS;
    gathering->reference = ask_for_logits(gathering, &request, &measurement);
    results->model = measurement.model;
    request.kind = REQUEST_NOISY_LOGITS;
    if (!gathering->reference || !compare_logits(gathering, &request, &measurement, &results->noise)) {
        return error_set(error, "%s", measurement.failure.text);
    }
    return isfinite(logits_tolerance(results->noise)) ||
           error_set(error,
                     "the model's logits are not finite on the CPU, so there is nothing to compare with");
}

static bool check_nodes(struct gathering *gathering, struct error *error) {
    const struct report_job *job = gathering->job;
    struct check_run *run = &gathering->results->nodes;
    show_step(gathering, "checking the model's nodes on", gathering->results->inventory.devices[0].name);
    run->pool = (struct pool){job->llama_folder, job->backend, job->device, job->timeout_seconds, 1};
    const bool ok = pool_open(&run->pool, error) &&
                    model_add_nodes(run, gathering->results->request.model, NODE_TOKENS, error);
    pool_drain(&run->pool);
    pool_close(&run->pool);
    return ok;
}

static void measure_device(struct gathering *gathering, size_t device) {
    struct results *results = gathering->results;
    struct device_result *result = &results->devices[device];
    struct request request = results->request;
    request.device = (int)device;
    request.kind = REQUEST_LOGITS;
    show_step(gathering, "compiling kernels and computing logits on",
              results->inventory.devices[device].name);
    result->has_logits = start_worker(gathering, &(struct inventory){0}, &result->measurement.failure) &&
                         compare_logits(gathering, &request, &result->measurement, &result->distances);
    request.kind = REQUEST_SPEED;
    show_step(gathering, "timing", results->inventory.devices[device].name);
    if (result->has_logits) {
        ask(gathering, &request, &result->measurement);
    }
    stop_worker(gathering);
}

// The output layer counts as one more.
static int32_t layers_that_fit(const struct results *results) {
    const double share =
        WEIGHTS_SHARE * (double)results->inventory.devices[0].free_bytes / (double)results->model.bytes;
    return share >= 1 ? -1 : (int32_t)fmax(1, share * (results->model.layers + 1));
}

bool results_gather(struct results *results, const struct report_job *job, struct error *error) {
    struct gathering gathering = {results, job};
    os_set_variable("GGML_NO_BACKTRACE", "1");
    bool ok = start_worker(&gathering, &results->inventory, error) && compute_reference(&gathering, error);
    stop_worker(&gathering);
    ok = ok && check_nodes(&gathering, error);
    if (ok && job->fits_layers) {
        results->request.gpu_layers = layers_that_fit(results);
    }
    for (size_t device = 0; ok && device < results->inventory.count; device++) {
        measure_device(&gathering, device);
    }
    free(gathering.reference);
    return ok;
}
