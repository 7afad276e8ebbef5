// Cases that every run has, because some backend has got them wrong in silence.
#include "base/text.h"
#include "check/families/list.h"
#include "kernel/formats/list.h"

#define FORMAT_ENTRY(name, number, block_weights, ...) {#name, block_weights},
static const struct {
    const char *name;
    int block_weights;
} formats[] = {FORMATS(FORMAT_ENTRY)};

// ggml-sycl's batched MUL_MAT_ID, at test-backend-ops' shapes.
bool case_fixed(const struct family *family, size_t index, struct test_case *test_case) {
    char text[CASE_TEXT_BYTES];
    if (index < COUNT_OF(formats)) {
        TEXT_FORMAT(text, "MUL_MAT_ID:type=%s,tokens=16,rows=64,depth=%d,used=2,own_inputs=1",
                    formats[index].name, 3 * formats[index].block_weights);
    } else {
        TEXT_FORMAT(text, "MUL_MAT_ID:type=f16,tokens=200,rows=50,depth=64,experts=16,used=16,own_inputs=%zu",
                    index - COUNT_OF(formats));
    }
    return family->op == OP_MUL_MAT_ID && index < COUNT_OF(formats) + 2 &&
           case_parse(text, test_case, &(struct error){0});
}
