// Preloaded, this keeps ggml's own logger, which prints the scheduler's splits. whisper.cpp's drops them.
__attribute__((visibility("default"))) void ggml_log_set(void *callback, void *user_data) {
    (void)callback;
    (void)user_data;
}
