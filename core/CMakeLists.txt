find_package(Threads REQUIRED)

add_library(deltace_core STATIC
  src/buffer.cpp
  src/describer.cpp
  src/embedding.cpp
  src/error_evaluator.cpp
  src/evaluator.cpp
  src/hessian_builder.cpp
  src/joined_atoms.cpp
  src/kernel_set.cpp
  src/lattice.cpp
  src/many_evaluator.cpp
  src/model.cpp
  src/model_file.cpp
  src/neighbour_list.cpp
  src/plan.cpp
  src/plan_descriptors.cpp
  src/plan_hessian.cpp
  src/plan_quadratic.cpp
  src/response_evaluator.cpp
  src/structure_evaluator.cpp
  src/thread_pool.cpp)
target_include_directories(deltace_core PUBLIC include)
target_link_libraries(deltace_core PUBLIC Threads::Threads)

# One build of the kernels. The core chooses among the builds when a model is loaded.
function(add_kernels isa name)
  add_library(deltace_${isa} OBJECT src/kernels/committee.cpp src/kernels/coupling.cpp
    src/kernels/descriptors.cpp src/kernels/pipeline.cpp)
  target_include_directories(deltace_${isa} PRIVATE include)
  target_compile_definitions(deltace_${isa} PRIVATE DELTACE_ISA=${isa} DELTACE_ISA_NAME="${name}")
  # Always optimised: the kernels rely on inlining, and a library function left out of line here
  # could be the copy that the linker keeps for portable code.
  target_compile_options(deltace_${isa} PRIVATE $<IF:$<BOOL:${DELTACE_FUZZ}>,-O0,-O2> -ftree-vectorize -fno-math-errno
    -fno-strict-aliasing -ffp-contract=fast ${ARGN})
  target_sources(deltace_core PRIVATE $<TARGET_OBJECTS:deltace_${isa}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  add_kernels(baseline neon)
else()
  add_kernels(baseline baseline)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  add_kernels(avx2 avx2 -mavx2 -mfma -mtune=skylake)
  add_kernels(avx512 avx512 -mavx512f -mavx512dq -mavx512vl -mfma -mtune=skylake-avx512
    -mprefer-vector-width=512)
  target_compile_definitions(deltace_core PRIVATE DELTACE_X86_KERNELS)
endif()

if(DELTACE_FUZZ)
  target_compile_options(deltace_core PRIVATE -fsanitize=fuzzer-no-link)
  add_executable(fuzz_model_file fuzz/fuzz_model_file.cpp)
  target_link_libraries(fuzz_model_file PRIVATE deltace_core -fsanitize=fuzzer)
endif()
