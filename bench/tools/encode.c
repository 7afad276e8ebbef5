// Runs a projector's encoder on a picture or a sound, again and again. Prints the seconds of each run after
// the first as one line of JSON, and writes the embeddings as f32.
#include "model.h"
#include "tool.h"

#include <mtmd-helper.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LLAMA_FOLDER = 1, DEVICE, MODEL, PROJECTOR, MEDIA, RUNS, EMBEDDINGS, ARGUMENT_COUNT };

struct embeddings {
    size_t width, count;
    float *values;
};

static mtmd_context *open_projector(const char *path, const struct llama_model *model,
                                    ggml_backend_dev_t device) {
    struct mtmd_context_params params = mtmd_context_params_default();
    params.use_gpu = ggml_backend_dev_type(device) != GGML_BACKEND_DEVICE_TYPE_CPU;
    params.device = params.use_gpu ? device : NULL;
    params.n_threads = tool_thread_count();
    params.print_timings = false;
    mtmd_context *context = mtmd_init_from_file(path, model, params);
    if (!context) {
        fail("cannot load %s", path);
    }
    return context;
}

static mtmd_input_chunks *read_chunks(const mtmd_context *context, const char *path) {
    mtmd_bitmap *media =
        mtmd_helper_bitmap_init_from_file(context, path, false, mtmd_helper_init_opt_default()).bitmap;
    const char *marker = mtmd_get_marker(context);
    const struct mtmd_input_text text = {marker, strlen(marker), .parse_special = true};
    mtmd_input_chunks *chunks = mtmd_input_chunks_init();
    if (!media || mtmd_tokenize(context, chunks, &text, (const mtmd_bitmap *[]){media}, 1) != 0) {
        fail("cannot read %s", path);
    }
    mtmd_bitmap_free(media);
    return chunks;
}

// A large picture has several chunks. Returns the seconds that the encoder took for all of them.
static double encode(mtmd_context *context, const mtmd_input_chunks *chunks, struct embeddings *embeddings) {
    int64_t microseconds = 0;
    embeddings->count = 0;
    for (size_t i = 0; i < mtmd_input_chunks_size(chunks); i++) {
        const mtmd_input_chunk *chunk = mtmd_input_chunks_get(chunks, i);
        if (mtmd_input_chunk_get_type(chunk) == MTMD_INPUT_CHUNK_TYPE_TEXT) {
            continue;
        }
        const int64_t started = ggml_time_us();
        if (mtmd_encode_chunk(context, chunk) != 0) {
            fail("the encoder has failed");
        }
        microseconds += ggml_time_us() - started;
        const size_t added = mtmd_input_chunk_get_n_tokens(chunk) * embeddings->width;
        embeddings->values = tool_resize(embeddings->values, (embeddings->count + added) * sizeof(float));
        memcpy(embeddings->values + embeddings->count, mtmd_get_output_embd(context), added * sizeof(float));
        embeddings->count += added;
    }
    return 1e-6 * (double)microseconds;
}

int main(int argc, char **argv) {
    if (argc != ARGUMENT_COUNT) {
        fail("usage: encode LLAMA_FOLDER DEVICE MODEL.gguf PROJECTOR.gguf MEDIA RUNS EMBEDDINGS");
    }
    ggml_backend_dev_t device = tool_open_device(argv[LLAMA_FOLDER], argv[DEVICE]);
    // The model only gives its vocabulary and its width.
    struct llama_model *model = model_load(argv[MODEL], ggml_backend_dev_by_name("CPU"));
    mtmd_context *context = open_projector(argv[PROJECTOR], model, device);
    mtmd_input_chunks *chunks = read_chunks(context, argv[MEDIA]);

    struct embeddings embeddings = {.width = (size_t)llama_model_n_embd_inp(model)};
    encode(context, chunks, &embeddings);
    printf("{\"tokens\": %zu, \"seconds\": [", embeddings.count / embeddings.width);
    for (long run = 0; run < strtol(argv[RUNS], NULL, 10); run++) {
        printf("%s%.6f", run ? ", " : "", encode(context, chunks, &embeddings));
    }
    puts("]}");
    tool_write_file(argv[EMBEDDINGS], embeddings.values, embeddings.count * sizeof(float));

    free(embeddings.values);
    mtmd_input_chunks_free(chunks);
    mtmd_free(context);
    llama_model_free(model);
    return EXIT_SUCCESS;
}
