// What a model is, as plain data with no machine layout. docs/mathematics.md has the formulas.
// Lengths are in Å and energies in eV.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace deltace {

inline constexpr int kMaxElements = 128;
inline constexpr int kMaxDensityL = 12;
inline constexpr int kMaxCoupledL = 24;
inline constexpr int kMaxOutputs = 64;
inline constexpr int kMaxMembers = 7;
inline constexpr int kMaxZones = 16;
inline constexpr int kMaxTableDegree = 15;
inline constexpr int kMaxIntervals = 30000;
inline constexpr int kMaxColumns = 4096;
inline constexpr int kMaxComponents = 1 << 22;  ///< Sum of 2l + 1 over the nodes of one site.
inline constexpr double kMaxCutoff = 100.0;

/// One column of a radial table, times the harmonics, summed into one density node.
struct Contribution {
  int32_t column;
  int32_t node;
};

/// How an atom sees its neighbours of one element.
struct Bond {
  /// Increasing interval ends. Atoms closer than the first are an error; the last is the cutoff.
  std::vector<double> knots;
  int32_t degree = 0;
  int32_t columns = 0;
  /// [interval][power][column], in powers of the distance from the middle of the interval.
  std::vector<double> coefficients;
  std::vector<Contribution> contributions;
  /// For Switch::kNearestBond: the switch rises from 0 at `switch_start` to 1 over `switch_width`.
  double switch_start = 0;
  double switch_width = 0;

  double cutoff() const { return knots.back(); }
};

enum class NodeKind : int32_t {
  kOne,        ///< The constant 1, which turns a term into a linear one.
  kDensity,    ///< A sum over neighbours, fed by the bonds' contributions.
  kCoupling,   ///< Clebsch–Gordan product of `left` and `right`; l of left >= l of right.
  kComponent,  ///< Component number `right` (m + l) of `left`, as a scalar.
  kInput,      ///< The part of the caller's probe that `left`, an Input, names.
};

/// The parts of a probe, by the response that each one multiplies.
enum class Input : int32_t { kCharge, kDipole, kTrace, kAnisotropy };
inline constexpr std::array<int, 4> kInputL{0, 1, 0, 2};

/// A block of 2l + 1 numbers per atom. Nodes refer only to earlier nodes.
struct Node {
  NodeKind kind;
  int32_t l;
  int32_t left;
  int32_t right;
};

/// Adds weight × (left · right) to an output. The two nodes have the same l.
struct Term {
  int32_t left;
  int32_t right;
  int32_t output;
};

enum class Shape : int32_t {
  kLinear,        ///< ρ
  kPower,         ///< sign(ρ) |ρ|^exponent, made linear within about 1e-6 of zero
  kShiftedPower,  ///< The same far from zero, with a finite slope over a range of about 1
  kFloored,       ///< ρ down to -exponent; below that it levels off, 0.3 lower
};

struct EmbeddingFunction {
  Shape shape = Shape::kLinear;
  double weight = 1;
  double exponent = 1;
};

/// What turns the embedded energy F off at short range. `core` is the site's last output.
enum class Switch : int32_t {
  kNone,         ///< E = F; there is no core output.
  kCore,         ///< E = s F + core; s falls from 1 at `switch_start` to 0 over `switch_width`.
  kNearestBond,  ///< E = s F + (1 - s) core; s follows the bond with the least r - switch_start.
  kCrowding,     ///< As kCore, but s follows an output of its own, the one before `core`.
};

/// From a site's outputs to its energy: F is the sum of function p of output p.
struct Embedding {
  std::vector<EmbeddingFunction> functions{EmbeddingFunction{}};
  Switch switch_kind = Switch::kNone;
  double switch_start = 0;
  double switch_width = 0;

  int outputs() const {
    return int(functions.size()) + (switch_kind != Switch::kNone) +
           (switch_kind == Switch::kCrowding);
  }
  /// Whether the energy is output 0 itself.
  bool is_identity() const {
    return outputs() == 1 && functions[0].shape == Shape::kLinear && functions[0].weight == 1;
  }
};

/// The energy of one atom of one element.
struct Site {
  std::string element;
  double offset = 0;        ///< Added to the embedded energy.
  std::vector<Bond> bonds;  ///< One for each site of the model, in their order.
  std::vector<Node> nodes;
  std::vector<Term> terms;
  std::vector<double> weights;  ///< One for each term.
  Embedding embedding;
};

/// One site for each element.
using Sites = std::vector<Site>;

/// Why an atom counts as outside the training data. The last is not for a Zone.
enum class Cause : int32_t { kCrowded, kSparse, kLowEnergy, kShortBond };

/// The values of one output, strictly between `low` and `high`, that the training data lacks.
struct Zone {
  int32_t output;
  Cause cause;
  double low, high;
};

/// Where one site of the potential leaves the training data.
struct Limits {
  std::vector<double> shortest;  ///< The least trusted distance to a neighbour, by its site.
  std::vector<Zone> zones;
};

/// The outputs of a committee's site that come before its members.
inline constexpr int kOwnErrors = 2;

/// Linear sites, for the potential's elements and with its cutoffs. Outputs 0 and 1 are errors of
/// the atom's force and energy as they stand. Each further output is a member: the site energy of a
/// random change of the weights. docs/errors.md has the formulas.
struct Committee {
  Sites sites;
  std::vector<double> force_scales;  ///< By site.
  double energy_scale = 0;
};

/// A Gaussian over the weights of the terms of `sites`, counted in order. The core only stores it.
struct Posterior {
  Sites sites;
  /// The upper triangle, row by row, of R, where R Rᵀ is the covariance.
  std::vector<float> root;
  /// Of an energy per atom, a force and a virial per atom; 0 for a kind that was not fitted.
  std::array<double, 3> noise{};
};

/// What a fit knows of the potential's errors. Each part may be empty.
struct Uncertainty {
  std::vector<Limits> limits;  ///< By site.
  Committee committee;
  Posterior posterior;
};

inline constexpr char kNoErrorBars[] =
    "the model has no error bars: only a potential fitted by this version of deltace has them, not "
    "a converted one or an older file. Refit it with `deltace fit`";

struct Model {
  Sites sites;  ///< The potential; empty if the model has only a response.
  /// Optional. Each term has exactly one input among its factors, and the one output is the probe
  /// times the atom's charge, dipole and polarizability. The elements need not be the potential's.
  Sites response;
  std::string metadata;  ///< JSON: provenance and fit settings. The core does not read it.
  Uncertainty uncertainty{};

  /// `sites`, or a ModelError if there are none.
  const Sites& potential() const;
};

/// The longest cutoff of any bond.
double longest_cutoff(const Sites& sites);

/// For each node, how many inputs are among its factors; 2 stands for any more.
std::vector<int> input_counts(const Site& site);

/// Throw ModelError unless every index is in range, every number finite and every limit kept.
void validate(const Sites& sites);
void validate(const Model& model);

}  // namespace deltace
