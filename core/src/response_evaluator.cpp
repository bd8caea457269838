#include "deltace/response_evaluator.hpp"

#include <algorithm>
#include <cstring>
#include <iterator>

#include "lattice.hpp"

namespace deltace {
namespace {

const Sites& response_of(const Model& model) {
  if (model.response.empty()) {
    throw ModelError("the model has no dipole or polarizability: fit them with `--targets`");
  }
  validate(model);
  return model.response;
}

/// Sums a struct of doubles over the processes.
template <class Numbers>
void sum_up(const WholeSystem& system, Numbers& numbers) {
  if (!system.sum) return;
  double flat[sizeof numbers / sizeof(double)];
  std::memcpy(flat, &numbers, sizeof flat);
  system.sum(flat, int(std::size(flat)));
  std::memcpy(static_cast<void*>(&numbers), flat, sizeof flat);
}

/// The virial of a force that acts on one atom from outside.
void add_outer_virial(const Vector3& x, const Vector3& force, size_t atom, const PerAtom& out,
                      Totals& totals) {
  for (int k = 0; k < 9; ++k) {
    const int a = kRowAxis[k], b = kColumnAxis[k];
    if (out.centroid_virials) out.centroid_virials[9 * atom + k] += x[a] * force[b];
    if (k >= 6) continue;
    const double symmetric = (x[a] * force[b] + x[b] * force[a]) / 2;
    totals.virial[k] += symmetric;
    if (out.virials) out.virials[6 * atom + k] += symmetric;
  }
}

}  // namespace

ResponseContents contents_of(const Sites& response) {
  constexpr int kDensityBit = 1 << kInputL.size();
  const auto has = [](int bits, Input input) { return bool(bits >> int(input) & 1); };
  ResponseContents contents;
  for (const Site& site : response) {
    std::vector<int> factors;  // by node: a bit for each input, and one for any density
    for (const Node& node : site.nodes) {
      int bits = node.kind == NodeKind::kDensity ? kDensityBit : 0;
      if (node.kind == NodeKind::kInput) bits = 1 << node.left;
      if (node.kind == NodeKind::kComponent) bits = factors[node.left];
      if (node.kind == NodeKind::kCoupling) bits = factors[node.left] | factors[node.right];
      factors.push_back(bits);
    }
    for (const Term& term : site.terms) {
      const int bits = factors[term.left] | factors[term.right];
      contents.charges |= has(bits, Input::kCharge);
      contents.varying_charges |= has(bits, Input::kCharge) && bits & kDensityBit;
      contents.dipole |= has(bits, Input::kCharge) || has(bits, Input::kDipole);
      contents.polarizability |= has(bits, Input::kTrace) || has(bits, Input::kAnisotropy);
    }
  }
  return contents;
}

Probe field_probe(const Vector3& field) {
  Probe probe;
  for (int a = 0; a < 3; ++a) {
    probe.dipole[a] = -field[a];
    for (int b = 0; b < 3; ++b) probe.polarizability[a][b] = -field[a] * field[b] / 2;
  }
  return probe;
}

ResponseEvaluator::ResponseEvaluator(const Model& model, const Options& options)
    : evaluator_(response_of(model), options), contents_(contents_of(model.response)) {}

Atoms ResponseEvaluator::prepare(const Atoms& atoms) {
  centres_.clear();
  std::copy_if(atoms.centres, atoms.centres + atoms.centre_count, std::back_inserter(centres_),
               [&](int atom) { return atoms.site_of_type[atoms.types[atom]] >= 0; });
  by_atom_.resize(centres_.empty() ? 0 : *std::max_element(centres_.begin(), centres_.end()) + 1);
  Atoms view = atoms;
  view.scale_of_type = nullptr;
  view.probe = {};
  return view;
}

void ResponseEvaluator::shift_charges(const WholeSystem& system) {
  struct {
    double charge, count;
  } all{0, double(centres_.size())};
  for (const int atom : centres_) all.charge += by_atom_[atom].charge;
  sum_up(system, all);
  for (const int atom : centres_) by_atom_[atom].charge += (system.charge - all.charge) / all.count;
}

Response ResponseEvaluator::respond(const Atoms& atoms, const WholeSystem& system) {
  const Atoms view = prepare(atoms);
  evaluator_.respond(view, by_atom_.data());
  if (contents_.charges || system.charge != 0) shift_charges(system);
  Response total;
  for (const int atom : centres_) {
    const auto& [charge, dipole, polarizability] = by_atom_[atom];
    total.charge += charge;
    total.dipole = total.dipole + dipole + charge * position_of(system.positions, atom);
    for (int a = 0; a < 3; ++a)
      total.polarizability[a] = total.polarizability[a] + polarizability[a];
  }
  sum_up(system, total);
  return total;
}

Totals ResponseEvaluator::couple(const Atoms& atoms, const WholeSystem& system, const Probe& probe,
                                 PerAtom out) {
  Atoms view = prepare(atoms);
  view.probe = {probe.dipole, probe.polarizability};
  out.responses = by_atom_.data();
  if (!contents_.charges && system.charge == 0) return evaluator_.compute(view, out);

  // Shifted charges have the dipole of the unshifted ones about the centroid, plus the net
  // charge's.
  struct {
    Vector3 positions;
    double count;
  } all{{}, double(centres_.size())};
  for (const int atom : centres_)
    all.positions = all.positions + position_of(system.positions, atom);
  sum_up(system, all);
  const double at_centroid = dot(probe.dipole, all.positions) / all.count;
  charge_factors_.resize(by_atom_.size());
  for (const int atom : centres_) {
    charge_factors_[atom] = dot(probe.dipole, position_of(system.positions, atom)) - at_centroid;
  }
  view.probe.charges = charge_factors_.data();
  Totals totals = evaluator_.compute(view, out);

  shift_charges(system);
  const double net_share = system.charge * at_centroid / all.count;
  for (const size_t atom : centres_) {
    const Vector3 force = -by_atom_[atom].charge * probe.dipole;
    for (int a = 0; a < 3; ++a) out.forces[3 * atom + a] += force[a];
    add_outer_virial(position_of(system.positions, atom), force, atom, out, totals);
    totals.energy += net_share;
    if (out.energies) out.energies[atom] += net_share;
  }
  return totals;
}

size_t ResponseEvaluator::memory_usage() const {
  return evaluator_.memory_usage() + centres_.capacity() * sizeof(int) +
         by_atom_.capacity() * sizeof(Response) + charge_factors_.capacity() * sizeof(double);
}

}  // namespace deltace
