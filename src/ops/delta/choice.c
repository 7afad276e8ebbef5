#include "ops/delta/choice.h"

#include <stdio.h>

#include "select/tuning.h"

// Beyond these, time grows in proportion for every candidate.
#define MOST_MEASURED_TOKENS 512
#define MOST_MEASURED_HEADS 256

const struct delta_candidate delta_candidates[] = {
    {.team_columns = 1},
    {.team_columns = 2},
    {.scan = {16, 4}},
    {.scan = {32, 4}},
};
const int delta_candidate_count = COUNT_OF(delta_candidates);

// Tokens that leave a snapshot go one by one, after the chunks.
static uint32_t chunkable_tokens(const struct delta_problem *problem) {
    return problem->arguments.tokens - (problem->arguments.slots - 1);
}

static bool emit_candidate(struct builder *builder, const struct delta_problem *problem, int index) {
    const struct delta_candidate *candidate = &delta_candidates[index];
    if ((!candidate->team_columns && !delta_chunks_apply(builder, problem, candidate->scan)) ||
        !delta_is_trusted(builder, problem, candidate)) {
        return false;
    }
    if (candidate->team_columns) {
        delta_emit_tokens(builder, problem, 0, candidate->team_columns);
        return true;
    }
    if (problem->arguments.slots > 1 && !delta_is_trusted(builder, problem, &delta_candidates[0])) {
        return false;
    }
    delta_emit_chunks(builder, problem, chunkable_tokens(problem), candidate->scan);
    delta_emit_tokens(builder, problem, chunkable_tokens(problem), 1);
    return true;
}

// The sizes of a stand-in: one sequence with no shared keys and one snapshot.
struct trial {
    uint32_t head_size, heads, tokens;
    bool per_channel;
};

static bool emit_trial(struct builder *builder, const void *sizes, int candidate) {
    const struct trial *trial = sizes;
    const uint64_t row_bytes = sizeof(float) * trial->head_size;
    const uint64_t token_bytes = row_bytes * trial->heads;
    const uint64_t tensor_bytes = token_bytes * trial->tokens;
    struct delta_problem problem = {
        .head_size = trial->head_size, .sequences = 1, .per_channel = trial->per_channel, .aligned = true};
    struct range *tensors[] = {&problem.queries, &problem.keys,  &problem.values,
                               &problem.gates,   &problem.betas, &problem.outputs};
    for (size_t i = 0; i < COUNT_OF(tensors); i++) {
        *tensors[i] = builder_temporary(builder, tensor_bytes);
    }
    problem.states = builder_temporary(builder, token_bytes * trial->head_size);
    problem.snapshots = builder_temporary(builder, token_bytes * trial->head_size);
    problem.arguments = (delta_arguments){
        .queries = {problem.queries.address, 0, row_bytes, token_bytes},
        .keys = {problem.keys.address, 0, row_bytes, token_bytes},
        .values = {problem.values.address, 0, row_bytes, token_bytes},
        .gates = problem.gates.address,
        .betas = problem.betas.address,
        .outputs = problem.outputs.address,
        .states = problem.states.address,
        .snapshots = problem.snapshots.address,
        .heads = trial->heads,
        .key_heads = trial->heads,
        .sequences_per_key = 1,
        .tokens = trial->tokens,
        .sequence_tokens = trial->tokens,
        .state_count = 1,
        .slots = 1,
    };
    return emit_candidate(builder, &problem, candidate);
}

// One measurement serves the counts between two powers of two, and is taken halfway.
static uint32_t measured_tokens(uint32_t tokens) {
    return (uint32_t)min_u64(power_of_two_at_least(tokens), MOST_MEASURED_TOKENS) / 4 * 3;
}

static struct tuning_question question_about(const struct trial *trial) {
    struct tuning_question question = {
        .candidate_count = delta_candidate_count, .trial = emit_trial, .problem = trial};
    snprintf(question.key, sizeof question.key, "delta-%s-size%u-heads%u-tokens%u",
             trial->per_channel ? "channel" : "scalar", trial->head_size, trial->heads, trial->tokens);
    return question;
}

void delta_emit(struct builder *builder, const struct delta_problem *problem) {
    int candidate = 0;
    if (chunkable_tokens(problem) > MAX_FIXED_TOKENS) {
        const uint64_t heads = problem->arguments.heads * power_of_two_at_least(problem->sequences);
        const struct trial trial = {problem->head_size, (uint32_t)min_u64(heads, MOST_MEASURED_HEADS),
                                    measured_tokens(chunkable_tokens(problem)), problem->per_channel};
        const struct tuning_question question = question_about(&trial);
        candidate = builder_choose(builder, &question);
    }
    if (!emit_candidate(builder, problem, candidate) && !emit_candidate(builder, problem, 0) &&
        !emit_candidate(builder, problem, 1)) {
        delta_emit_tokens(builder, problem, 0, 1); // which fails the graph, and names the kernel
    }
}
