// The rotation of attention's result, for a kernel whose arguments have its table as `result_table`.
layout(constant_id = ATTENTION_RESULT_PAIRS_CONSTANT) const uint RESULT_PAIRS = 0;
layout(constant_id = ATTENTION_RESULT_OFFSET_CONSTANT) const uint RESULT_OFFSET = 0; // in elements

bool is_result_rotated(uint column) {
    return column - RESULT_OFFSET < 2 * RESULT_PAIRS;
}

// The cosine and the sine for a column's pair, or for any pair if it is not rotated. `token` counts over all batches.
vec2 load_result_turn(uint token, uint column) {
    const uint pair = is_result_rotated(column) ? (column - RESULT_OFFSET) / 2 : 0;
    return RESULT_PAIRS > 0 ? load_f32x2(args.result_table + (token * RESULT_PAIRS + pair) * 8) : vec2(1, 0);
}

float rotate_result(uint column, float own, float neighbour, vec2 turn) {
    precise const float turned = own * turn.x + neighbour * (column % 2 == 0 ? -turn.y : turn.y);
    return is_result_rotated(column) ? turned : own;
}
