#include "kernel_set.hpp"

#include <cmath>
#include <cstdlib>

#include "text.hpp"

namespace deltace {

#define DELTACE_DECLARE_KERNELS(name) \
  namespace name {                    \
  extern const KernelSet kKernels;    \
  }
DELTACE_DECLARE_KERNELS(baseline)
DELTACE_DECLARE_KERNELS(avx2)
DELTACE_DECLARE_KERNELS(avx512)

namespace {

std::vector<const KernelSet*> runnable_kernels() {
  std::vector<const KernelSet*> sets;
#ifdef DELTACE_X86_KERNELS
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
      sets.push_back(&avx512::kKernels);
    }
    sets.push_back(&avx2::kKernels);
  }
#endif
  sets.push_back(&baseline::kKernels);
  return sets;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const KernelSet* set : runnable_kernels()) names.emplace_back(set->name);
  return names;
}

const KernelSet& select_kernels(std::string name) {
  const char* from_environment = std::getenv("DELTACE_ISA");
  const bool overridden = name.empty() && from_environment;
  if (overridden) name = from_environment;
  std::string choices;
  for (const KernelSet* set : runnable_kernels()) {
    if (name.empty() || name == set->name) return *set;
    choices += text(choices.empty() ? "" : ", ", set->name);
  }
  throw Error(text(overridden ? "DELTACE_ISA: " : "", "\"", name,
                   "\" is not an instruction set of this machine, which has: ", choices));
}

size_t Workspace::memory_usage() const {
  return lists.bytes() + slots.bytes() + radials.bytes() + harmonics.bytes() + values.bytes() +
         gradients.bytes() + tangents.bytes() + features.bytes();
}

void throw_bad_distance(int atom, int neighbour, double distance, double closest) {
  if (std::isnan(distance)) throw AtomError(atom, neighbour, "have a position that is not finite");
  throw AtomError(
      atom, neighbour,
      text("coincide: they are ", distance, " Å apart, and the model starts at ", closest, " Å"));
}

void throw_too_many_bonds(int atom) {
  throw AtomError(atom, -1,
                  text("has too many neighbours for a Hessian; the limit is ", kMaxHessianBonds));
}

void throw_not_finite(int atom) {
  throw AtomError(atom, -1, "has an energy or force that is not finite");
}

}  // namespace deltace
