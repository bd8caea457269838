// libFuzzer harness; run it with `make fuzz`. Any bytes must either be refused with a ModelError,
// or be a model that is written back unchanged and that every build of the kernels evaluates within
// bounds, repeatably, and without allocating in the second step.
#include <sanitizer/allocator_interface.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "deltace/model_file.hpp"
#include "deltace/structure_evaluator.hpp"

namespace {

using namespace deltace;

constexpr int kAtoms = 11;
constexpr size_t kHeaderBytes = 24;

thread_local size_t allocations = 0;

void check(bool condition, const char* failure) {
  if (condition) return;
  std::fprintf(stderr, "%s\n", failure);
  std::abort();
}

/// With the size and checksum put right, so that changes reach the parser.
std::string resealed(std::string bytes) {
  if (bytes.size() < kHeaderBytes) return bytes;
  const uint64_t size = bytes.size() - kHeaderBytes;
  const uint32_t sum = checksum(std::string_view(bytes).substr(kHeaderBytes));
  std::memcpy(&bytes[12], &sum, sizeof sum);
  std::memcpy(&bytes[16], &size, sizeof size);
  return bytes;
}

/// A small periodic structure, with room for its results.
struct Sample {
  explicit Sample(const Sites& elements) {
    const double cutoff = structure.cell[0][0] = longest_cutoff(elements);
    for (int k = 0; k < 3 * kAtoms; ++k) positions[k] = 0.45 * cutoff * std::sin(k * k);
    for (int k = 0; k < kAtoms; ++k) sites[k] = k % int(elements.size());
  }

  double positions[3 * kAtoms];
  int sites[kAtoms];
  Structure structure{kAtoms, positions, sites, {}, {true, false, false}};
  double forces[3 * kAtoms], energies[kAtoms], virials[6 * kAtoms], centroid[9 * kAtoms];
  PerAtom out{forces, energies, virials, centroid};
};

void respond(const Model& model, const std::string& instruction_set) {
  Sample sample(model.response);
  StructureResponder responder(model, {1, instruction_set}, 0.0);
  Response by_atom[kAtoms];
  responder.respond(sample.structure, 1, by_atom);
  responder.couple(sample.structure, 1, field_probe({1, 2, 3}), sample.out);
}

void state_errors(const Model& model, const std::string& instruction_set) {
  Sample sample(model.sites);
  StructureErrors errors(model, {1, instruction_set}, 0.0);
  const double first = errors.compute(sample.structure, sample.energies);
  const size_t before = allocations;
  check(errors.compute(sample.structure, sample.energies) == first, "the error does not repeat");
  check(allocations == before, "the second error bars allocated");
}

void evaluate(const Model& model, const std::string& instruction_set) {
  Sample sample(model.sites);
  const Structure& structure = sample.structure;
  const PerAtom& out = sample.out;
  StructureEvaluator evaluator(model, {1, instruction_set}, 0.0);
  const auto [energy, virial, departure] = evaluator.compute(structure, out);
  check(departure.atom < kAtoms && departure.neighbour < kAtoms, "no such atom departs");
  if (departure.atom >= 0) departure.described();
  const size_t before = allocations;
  check(evaluator.compute(structure, out).energy == energy, "the energy does not repeat");
  check(allocations == before, "the second step allocated");
  std::vector<double> rows((7 + 3 * kAtoms) * evaluator.evaluator().term_count() + 1);
  evaluator.design(structure, rows.data());
  check(evaluator.hessian(structure).blocks == evaluator.hessian(structure).blocks,
        "the Hessian does not repeat");
}

}  // namespace

extern "C" __attribute__((visibility("default"))) int LLVMFuzzerTestOneInput(const uint8_t* data,
                                                                             size_t size) {
  static const int hooked = __sanitizer_install_malloc_and_free_hooks(
      [](const volatile void*, size_t) { ++allocations; }, [](const volatile void*) {});
  check(hooked, "allocations cannot be counted");

  const std::string raw(reinterpret_cast<const char*>(data), size), sealed = resealed(raw);
  Model model;
  try {
    parse_model(raw, "input");
  } catch (const ModelError&) {
  }
  try {
    model = parse_model(sealed, "input");
  } catch (const ModelError&) {
    return 0;
  }
  const std::string current = sealed[8] == kFormatVersion ? sealed : serialise(model);
  check(serialise(parse_model(current, "input")) == current,
        "the model is not written back unchanged");
  for (const std::string& instruction_set : instruction_sets()) {
    try {
      if (!model.response.empty()) respond(model, instruction_set);
      if (!model.uncertainty.committee.sites.empty()) state_errors(model, instruction_set);
      if (!model.sites.empty()) evaluate(model, instruction_set);
    } catch (const AtomError&) {
    } catch (const StructureError&) {
    } catch (const ModelError&) {  // too large for Hessians
    }
  }
  return 0;
}
