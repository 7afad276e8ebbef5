#include "plugin/used_kernels.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/text.h"

static atomic_bool is_keeping;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char kept[8 * KIB] = " ";

void used_kernels(char *names, size_t bytes) {
    is_keeping = true;
    pthread_mutex_lock(&lock);
    text_format(names, bytes, "%s", kept + 1);
    pthread_mutex_unlock(&lock);
}

void used_kernels_add(const struct plan *plan) {
    for (size_t i = 0; is_keeping && i < plan->step_count; i++) {
        char word[128];
        TEXT_FORMAT(word, " %s ", gpu_kernel_name(&step_dispatch(plan, &plan->steps[i])->launch.kernel));
        pthread_mutex_lock(&lock);
        if (!strstr(kept, word)) {
            TEXT_APPEND(kept, "%s", word + 1);
        }
        pthread_mutex_unlock(&lock);
    }
}
