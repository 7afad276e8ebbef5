// COMB's matrix, indexed [from][to]. One thread holds all of it: the rounds are a serial chain, and a sum in
// registers is quicker than one across lanes.

vec4 load_four(stepped vector, uint first) {
    vec4 values;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        values[i] = load_f32(vector.address + (first + i) * vector.stride);
    }
    return values;
}

// For x <= 0. Vulkan's exp loses accuracy in proportion to x, and the rounds can raise any entry to near 1.
vec4 exp_accurately(vec4 x) {
    const vec4 twos = roundEven(max(x, -100.0) * 1.4426950408889634);
    precise const vec4 rest = (x - twos * 0.693359375) + twos * 2.1219444005469057e-4;
    return exp(rest) * exp2(twos);
}

void normalise_over_sources(inout mat4 matrix, float epsilon) {
    const vec4 factors = 1 / (((matrix[0] + matrix[1]) + (matrix[2] + matrix[3])) + epsilon);
    [[unroll]] for (uint from = 0; from < 4; from++) {
        matrix[from] *= factors;
    }
}

vec4 normalised(vec4 shares, float epsilon) {
    return shares * (1 / (((shares.x + shares.y) + (shares.z + shares.w)) + epsilon));
}

mat4 balanced_matrix(balancing source, uint token) {
    source.logits.address += token * source.token_stride;
    const vec4 scale = vec4(load_f32(source.scale));
    mat4 matrix;
    [[unroll]] for (uint from = 0; from < 4; from++) {
        const vec4 logits = fma(load_four(source.logits, 4 * from), scale, load_four(source.biases, 4 * from));
        const float largest = max(max(logits.x, logits.y), max(logits.z, logits.w));
        matrix[from] = normalised(exp_accurately(logits - largest), 0) + source.epsilon;
    }
    normalise_over_sources(matrix, source.epsilon);
    for (uint done = 1; done < source.rounds; done++) {
        [[unroll]] for (uint from = 0; from < 4; from++) {
            matrix[from] = normalised(matrix[from], source.epsilon);
        }
        normalise_over_sources(matrix, source.epsilon);
    }
    return matrix;
}
