#include "kernel/match.h"

// Nothing moves among the uses of a storage that has more than this, which keeps matching linear.
#define MAX_CHECKED_USES 256

static struct member *find_member(struct match *match, const struct node *node) {
    for (struct member *member = match->members; member < match->members + match->member_count; member++) {
        if (member->node == node) {
            return member;
        }
    }
    return NULL;
}

// Records the answer or, in a settled match, returns the recorded one. Past the record's end every answer is
// no.
static bool answer(struct match *match, bool is_yes) {
    const unsigned index = match->answer_count++;
    if (index / 64 >= COUNT_OF(match->answers.bits)) {
        return false;
    }
    match->answers.bits[index / 64] |= (uint64_t)(is_yes && !match->is_settled) << index % 64;
    return match->answers.bits[index / 64] >> index % 64 & 1;
}

static bool is_available(const struct match *match, const struct node *node, enum role role) {
    return role == ROLE_RECOMPUTED ? node->index < match->members[0].node->index
                                   : !node->root && !node->is_barred;
}

static struct node *join(struct builder *builder, struct node *node, enum role role) {
    struct match *match = builder->match;
    struct member *member = node ? find_member(match, node) : NULL;
    if (member) {
        if ((member->role == ROLE_RECOMPUTED) != (role == ROLE_RECOMPUTED)) {
            return NULL;
        }
        member->role = role == ROLE_WRITTEN ? role : member->role;
        return node;
    }
    if (!node || match->member_count == GROUP_MAX_MEMBERS ||
        !answer(match, is_available(match, node, role))) {
        return NULL;
    }
    match->members[match->member_count++] = (struct member){node, role};
    node->read = (struct node_marks){0};
    return node;
}

struct node *match_take(struct builder *builder, struct node *node) {
    return join(builder, node, ROLE_ELIDED);
}

struct node *match_take_result(struct builder *builder, struct node *node) {
    return join(builder, node, ROLE_WRITTEN);
}

struct node *match_recompute(struct builder *builder, struct node *node) {
    return join(builder, node, ROLE_RECOMPUTED);
}

bool match_holds(const struct builder *builder, const struct node *node) {
    return find_member(builder->match, node) != NULL;
}

bool match_are_fused(const struct builder *builder, const struct node *a, const struct node *b) {
    return !builder->match->is_settled || a->root == b->root;
}

static bool is_taken(struct match *match, const struct node *node) {
    const struct member *member = find_member(match, node);
    return member && member->role != ROLE_RECOMPUTED;
}

static bool can_elide(struct match *match, const struct storage *storage) {
    for (int i = 0; i < storage->use_count; i++) {
        const struct member *member = find_member(match, storage->uses[i].node);
        if (!member || member->role == ROLE_RECOMPUTED ||
            (i < storage->write_count && member->role != ROLE_ELIDED)) {
            return false;
        }
    }
    return !storage->escapes && !storage->is_needed;
}

// Whether `node` may use `value` at the root's place: each of the storage's first `use_count` uses that is
// outside the group and touches the same bytes must stay on its side of it.
static bool keeps_order(struct match *match, const struct node *node, const struct value *value,
                        int use_count) {
    const struct storage *storage = value->storage;
    const int place = match->members[0].node->index;
    for (int i = 0; i < use_count && i < MAX_CHECKED_USES; i++) {
        const struct node *other = storage->uses[i].node;
        const int other_place = other->root ? other->root->index : other->index;
        const int last_place = i < storage->write_count ? other_place : other->last_read;
        const bool stays = other->index < node->index ? last_place < place : other_place > place;
        if (!stays && !is_taken(match, other) &&
            ranges_overlap(value_range(storage->uses[i].value), value_range(value))) {
            return false;
        }
    }
    return use_count <= MAX_CHECKED_USES;
}

static bool can_read_at_root(struct match *match, const struct member *member, const struct value *source) {
    if (value_is_empty(source)) {
        return true;
    }
    if (member->role != ROLE_RECOMPUTED) {
        return keeps_order(match, member->node, source, source->storage->write_count);
    }
    // The group's own results do not exist yet when it recomputes.
    const struct member *producer = find_member(match, source->producer);
    return producer ? producer->role == ROLE_RECOMPUTED
                    : !source->storage->is_elided &&
                          keeps_order(match, member->node, source, source->storage->write_count);
}

static bool can_join(struct match *match, const struct member *member) {
    const struct node *node = member->node;
    const struct storage *storage = node->result->storage;
    bool ok = member->role == ROLE_ELIDED    ? can_elide(match, storage)
              : member->role == ROLE_WRITTEN ? keeps_order(match, node, node->result, storage->use_count)
                                             : true;
    for (int slot = 0; ok && slot < NODE_SOURCES; slot++) {
        ok = !node->sources[slot] || can_read_at_root(match, member, node->sources[slot]);
    }
    return ok;
}

static bool are_legal(struct builder *builder, int first_member) {
    struct match *match = builder->match;
    bool ok = !error_is_set(&builder->reason);
    for (int i = first_member; ok && i < match->member_count; i++) {
        const struct member *member = &match->members[i];
        ok = (i == 0 || match->is_settled || can_join(match, member)) &&
             builder_check_layouts(builder, member->node) &&
             node_check_all_read(member->node, &builder->reason);
    }
    return ok;
}

bool match_finish(struct builder *builder) {
    return builder->match->member_count > 1 && are_legal(builder, 0);
}

struct mark match_mark(const struct builder *builder) {
    const struct match *match = builder->match;
    struct mark mark = {match->member_count};
    for (int i = 0; i < match->member_count; i++) {
        mark.roles[i] = match->members[i].role;
        mark.read[i] = match->members[i].node->read;
    }
    return mark;
}

bool match_commit(struct builder *builder, const struct mark *mark, bool matched) {
    struct match *match = builder->match;
    if (matched && answer(match, are_legal(builder, mark->member_count))) {
        return true;
    }
    match->member_count = mark->member_count;
    for (int i = 0; i < match->member_count; i++) {
        match->members[i].role = mark->roles[i];
        match->members[i].node->read = mark->read[i];
    }
    builder->reason.text[0] = '\0';
    builder->has_unknown_mode = false;
    return false;
}
