// Preloaded, this keeps ggml's own logger, which prints the scheduler's splits. whisper.cpp's drops them.
// NOLINTNEXTLINE(misc-use-internal-linkage)
__attribute__((visibility("default"))) void ggml_log_set(void *callback, void *user_data) {
    (void)callback;
    (void)user_data;
}
