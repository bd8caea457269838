find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

pybind11_add_module(_core NO_EXTRAS bindings/module.cpp bindings/model.cpp bindings/evaluator.cpp
  bindings/describer.cpp bindings/many_evaluator.cpp bindings/responder.cpp bindings/uncertainty.cpp)
target_link_libraries(_core PRIVATE deltace_core)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/potentials DESTINATION deltace)
install(TARGETS _core DESTINATION deltace)
