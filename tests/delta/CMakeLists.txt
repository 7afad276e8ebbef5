# These programs hold the backend themselves and wrap two planner calls: one to force each kernel in turn,
# and one to see which kernels ran.
function(scoria_add_delta_test name)
    scoria_add_test(delta-${name} SOURCES test_${name}.c rig.c ${ARGN})
    target_link_options(delta-${name} PRIVATE LINKER:--wrap=planner_choose,--wrap=planner_emit)
endfunction()

scoria_add_delta_test(kernels sample.c)
scoria_add_test(delta-reference SOURCES test_reference.c)
