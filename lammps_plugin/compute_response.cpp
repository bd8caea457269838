// compute deltace/response. It relies on the layout of Compute, which host_check.cpp checks.
#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "compute.h"
#include "entry.hpp"
#include "force.h"
#include "host_check.hpp"
#include "responder.hpp"

namespace deltace {
namespace {

struct Quantity {
  std::string_view name;
  int size;
  bool ResponseContents::* is_present;
  double (*component)(const Response&, int);
  const char* remedy;
};

constexpr Quantity kQuantities[] = {
    {"dipole", 3, &ResponseContents::dipole, [](const Response& r, int k) { return r.dipole[k]; },
     "fit one with `--targets dipole`"},
    {"polarizability", 6, &ResponseContents::polarizability,
     [](const Response& r, int k) { return r.polarizability[kRowAxis[k]][kColumnAxis[k]]; },
     "fit one with `--targets polarizability`"},
    {"charge", 1, &ResponseContents::charges, [](const Response& r, int) { return r.charge; },
     "only some dipoles are made of charges"},
};
constexpr const Quantity *kDipole = &kQuantities[0], *kPolarizability = &kQuantities[1];

class ComputeResponse final : public LAMMPS_NS::Compute {
 public:
  ComputeResponse(LAMMPS_NS::LAMMPS* lammps, int count, char** words)
      : Compute(lammps, count, words) {
    if (igroup != 0) {
      host_.fail_everywhere(
          "the group must be all. For a part, `compute reduce` the atoms' shares");
    }
    for (int k = 3; k < count; ++k) quantities_.push_back(named(words[k]));
    if (quantities_.empty()) quantities_ = {kDipole, kPolarizability};
    for (const Quantity* quantity : quantities_) totals_.resize(totals_.size() + quantity->size);
    vector_flag = peratom_flag = 1;
    extvector = 0;
    size_vector = size_peratom_cols = int(totals_.size());
    vector = totals_.data();
  }

  void init() override {
    const ResponseContents& contents = responder().contents();
    for (const Quantity* quantity : quantities_) {
      if (contents.*quantity->is_present) continue;
      host_.fail_everywhere("the model has no " + std::string(quantity->name) +
                            ": name only what it has after the style; " + quantity->remedy);
    }
  }

  void compute_vector() override {
    invoked_vector = host_.step();
    fill(vector, total(responder()));
  }

  void compute_peratom() override {
    invoked_peratom = host_.step();
    Responder& source = responder();
    total(source);
    rows_.resize(source.shares().size());
    shares_.resize(rows_.size() * totals_.size());
    for (size_t atom = 0; atom < rows_.size(); ++atom) {
      fill(rows_[atom] = &shares_[atom * totals_.size()], source.shares()[atom]);
    }
    // LAMMPS takes the first row's address even on a rank without atoms.
    if (rows_.empty()) rows_.push_back(totals_.data());
    array_atom = rows_.data();
  }

  double memory_usage() override {
    return double(shares_.capacity() * sizeof(double) + rows_.capacity() * sizeof(double*));
  }

 private:
  const Quantity* named(const std::string& name) const {
    for (const Quantity& quantity : kQuantities) {
      if (quantity.name == name) return &quantity;
    }
    host_.fail_everywhere("expected any of dipole, polarizability and charge, not " + name);
  }

  /// Found anew each time, since the pair style may be replaced between runs.
  Responder& responder() const {
    Responder* found = nullptr;
    LAMMPS_NS::Pair* last = nullptr;
    // Past the last instance, pair_match gives null, or the only one again.
    for (int instance = 1;; ++instance) {
      LAMMPS_NS::Pair* const pair = force->pair_match("deltace", 1, instance);
      if (!pair || pair == last) break;
      last = pair;
      if (!responder_of(*pair)) continue;
      if (found) host_.fail_everywhere("more than one pair style deltace has a response");
      found = responder_of(*pair);
    }
    if (found) return *found;
    host_.fail_everywhere(
        "needs a run of pair_style deltace with a model that has a dipole or polarizability");
  }

  const Response& total(Responder& source) const {
    if (!source.remembers_this_step()) {
      host_.fail_everywhere("has values only after a step's forces; between runs, `run 0` first");
    }
    return source.total(std::count(quantities_.begin(), quantities_.end(), kDipole) > 0);
  }

  void fill(double* row, const Response& response) const {
    for (const Quantity* quantity : quantities_) {
      for (int k = 0; k < quantity->size; ++k) *row++ = quantity->component(response, k);
    }
  }

  const Host host_{"compute deltace/response", lmp, error, screen, logfile};
  std::vector<const Quantity*> quantities_;
  std::vector<double> totals_, shares_;
  std::vector<double*> rows_;
};

}  // namespace
}  // namespace deltace

void* deltace_new_compute(void* host, const char** mismatch, int count, char** words) {
  const auto lammps = static_cast<LAMMPS_NS::LAMMPS*>(host);
  *mismatch = deltace::compute_mismatch(lammps);
  if (*mismatch) return nullptr;
  return static_cast<LAMMPS_NS::Compute*>(new deltace::ComputeResponse(lammps, count, words));
}
