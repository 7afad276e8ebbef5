#include "kernel/node.h"

bool node_check_all_read(const struct node *node, struct error *reason) {
    for (int slot = 0; slot < NODE_SOURCES; slot++) {
        if (node->sources[slot] && !(node->read.sources >> slot & 1)) {
            return error_set(reason, "source %d is set, which selects a mode that is not implemented", slot);
        }
    }
    for (int word = 0; word < NODE_WORDS; word++) {
        if (node->words[word] && !(node->read.words >> word & 1)) {
            return error_set(reason, "op_params word %d is set, which selects a mode that is not implemented",
                             word);
        }
    }
    return true;
}

struct node *viewed_producer_of(const struct value *value, enum op op) {
    struct node *producer = value ? value->producer : NULL;
    const bool fits = producer && producer->op == op && producer->result->type == value->type &&
                      value_is_contiguous(producer->result) &&
                      range_contains(value_range(producer->result), value_range(value));
    return fits ? producer : producer_of(value, op);
}

struct node *reshaped_producer_of(const struct value *value, enum op op) {
    struct node *producer = viewed_producer_of(value, op);
    const bool fits =
        producer && value_is_contiguous(value) && value_elements(value) == value_elements(producer->result);
    return fits ? producer : producer_of(value, op);
}

struct node *producer_of(const struct value *value, enum op op) {
    struct node *producer = value ? value->producer : NULL;
    return producer && producer->op == op && values_coincide(value, producer->result) ? producer : NULL;
}

int node_readers(const struct node *node, struct node **readers, int capacity) {
    const struct storage *storage = node->result->storage;
    const int count = storage->use_count - storage->write_count;
    if (storage->escapes || storage->write_count > 1 || count > capacity) {
        return -1;
    }
    for (int i = 0; i < count; i++) {
        readers[i] = storage->uses[storage->write_count + i].node;
    }
    return count;
}
