capacity_test(faults_test simulator)
# The linker would otherwise give the simulator this file's slow copies of the standard library.
target_compile_options(faults_test PRIVATE $<$<CONFIG:Release>:-O2>)
