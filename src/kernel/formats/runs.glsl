// The unit and the side of a run, in a format whose RUN_DISTANCE is `distance`.
uvec2 place_of_run(uint run, uint distance) {
    return uvec2(run / (2 * distance) * distance + run % distance, run / distance % 2);
}
