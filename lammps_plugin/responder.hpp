// A model's response in LAMMPS: the field's part of the pair style, and the compute's values.
#pragma once

#include <optional>
#include <vector>

#include "deltace/response_evaluator.hpp"
#include "host.hpp"

namespace LAMMPS_NS {
class Group;
class Pair;
}  // namespace LAMMPS_NS

namespace deltace {

inline constexpr char kComputeStyle[] = "deltace/response";

/// Charges sit where the image flags put them. All ranks make each call together, with or without
/// atoms.
class Responder {
 public:
  struct Settings {
    std::vector<int> site_of_type;
    double cutoff, charge;
    Vector3 field;
    int threads;
  };

  Responder(const Host& host, LAMMPS_NS::Group* group, const Model& model, Settings settings);

  /// Adds `scale` times the field's part. Throws AtomError.
  Totals add_field(Atoms atoms, double scale, const PerAtom& out);

  /// Copies the atoms of a force evaluation, since fixes may move them before a compute asks.
  void remember(const Atoms& atoms);
  /// For when LAMMPS may replace its neighbour lists.
  void forget() { step_.reset(); }
  bool remembers_this_step() const { return step_ == host_.step(); }

  /// Of the remembered atoms. Dipoles include the induced part, and are valid only `with_dipole`.
  const Response& total(bool with_dipole);
  /// Each local atom's share of the last total.
  const std::vector<Response>& shares() const { return shares_; }

  const ResponseContents& contents() const { return evaluator_.contents(); }
  double cutoff() const { return settings_.cutoff; }
  size_t memory_usage() const;

 private:
  bool has_charges() const { return contents().charges || settings_.charge != 0; }
  WholeSystem whole_system();
  Matrix3 box() const;
  void unwrap();
  void check_images(const Atoms& atoms);
  void sum_over_ranks(double* numbers, int count);

  Host host_;
  LAMMPS_NS::Group* group_;
  Settings settings_;
  ResponseEvaluator evaluator_;
  std::vector<double> unwrapped_, saved_forces_;

  std::optional<int64_t> step_;
  Atoms remembered_;
  std::vector<double> positions_;
  std::vector<int> types_;
  std::optional<Response> total_;
  std::vector<Response> shares_;
};

/// Of a pair style deltace. Null unless its model has a response that the last run was to use.
Responder* responder_of(LAMMPS_NS::Pair& pair);

}  // namespace deltace
