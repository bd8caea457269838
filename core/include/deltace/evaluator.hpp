// Evaluates a model on atoms whose neighbours, periodic images included, the caller supplies.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "deltace/error.hpp"
#include "deltace/model.hpp"

namespace deltace {

using Vector3 = std::array<double, 3>;
using Matrix3 = std::array<Vector3, 3>;

/// In e, e Å and e Å² / V.
struct Response {
  double charge = 0;
  Vector3 dipole{};
  Matrix3 polarizability{};
};

/// The values of input nodes, as the factors on each part of an atom's Response.
struct Probe {
  Vector3 dipole{};
  Matrix3 polarizability{};
  const double* charges = nullptr;  ///< Optional: by atom, read for centres only.
};

/// A borrowed view of atoms and their full neighbour list. Periodic images are atoms of their own.
struct Atoms {
  int count = 0;                      ///< All atoms, images included.
  const double* positions = nullptr;  ///< [count][3]
  const int* types = nullptr;         ///< [count]
  int type_count = 0;
  /// The site of each type, or -1 for a type that is ignored, as a centre and as a neighbour.
  const int* site_of_type = nullptr;
  /// Optional: a factor on the site energy, and so on all that derives from it, for each type.
  const double* scale_of_type = nullptr;
  int centre_count = 0;
  const int* centres = nullptr;  ///< The atoms whose site energies are summed.
  /// By atom, read for centres only. Lists may hold atoms beyond the cutoff.
  const int* neighbour_counts = nullptr;
  const int* const* neighbours = nullptr;
  int index_mask = -1;  ///< And-ed with each entry of a list, to drop flag bits.
  Probe probe;
};

/// A committee's numbers for one atom: its own errors, then each member's force and site energy.
inline constexpr int kCommitteeRow = kOwnErrors + 4 * kMaxMembers;

/// Arrays with one row per atom, images included, that an evaluation adds to. All but `forces` may
/// be null. Virials are -dE/dstrain, so positive under compression. With d = x_j - x_i and
/// g = dE_i/dx_j, a bond's virial is W_ab = -d_a g_b.
struct PerAtom {
  double* forces = nullptr;    ///< [count][3]
  double* energies = nullptr;  ///< [count]
  /// [count][6]: xx yy zz xy xz yz of the symmetric part of W, half to each end of the bond.
  double* virials = nullptr;
  /// [count][9]: xx yy zz xy xz yz yx zx zy of W, all to atom j, as a heat flux needs it.
  double* centroid_virials = nullptr;
  /// [count]: each centre's derivatives by the probe. They are set, not added to.
  Response* responses = nullptr;
  /// [count][kCommitteeRow]: in place of all the others, for the Evaluator of a Committee.
  double* committee = nullptr;
};

/// Axes of the virial's components: the six of a symmetric tensor, then the other three.
inline constexpr int kRowAxis[9] = {0, 1, 2, 0, 0, 1, 1, 2, 2};
inline constexpr int kColumnAxis[9] = {0, 1, 2, 1, 2, 2, 0, 0, 1};

/// The first atom that an evaluation found beyond the model's Limits.
struct Departure {
  int atom = -1;  ///< -1 if there is none.
  int neighbour = -1;
  Cause cause = Cause::kShortBond;
  double distance = 0, trusted = 0;  ///< For a short bond.

  /// In words, for a front end to put its names for the atoms before.
  AtomError described() const;
};

struct Totals {
  double energy = 0;
  std::array<double, 6> virial{};  ///< xx yy zz xy xz yz
  Departure departure;
};

/// A sparse matrix of 3 × 3 blocks, in compressed rows with sorted columns.
struct BlockMatrix {
  std::vector<int64_t> row_starts;
  std::vector<int32_t> columns;
  std::vector<double> blocks;  ///< [block][3][3]
};

/// The kernel builds that this CPU can run, fastest first.
std::vector<std::string> instruction_sets();

inline constexpr int kLeastAtomsPerThread = 32;

struct Options {
  /// The most threads to use; small systems use fewer. Results repeat exactly for a given count.
  int threads = 1;
  /// One of `instruction_sets()`. If empty: $DELTACE_ISA, or else the fastest.
  std::string instruction_set;
};

struct DesignOptions {
  /// So many of each site's last terms, which must have no weight, stand for changes of the radial
  /// functions: their columns are the derivatives of output 0's results by t, when the density
  /// `left` becomes left + t right. Their forces and virials are good to about 1e-6.
  size_t varied = 0;
  /// Optional: a constant factor on each site energy, by owner.
  const double* scales = nullptr;
  /// Whether row 0 is the only row.
  bool energy_only = false;
  /// With `energy_only`: row owners[i] holds the energy of atom i, in place of their sum.
  bool by_atom = false;

  size_t height(size_t owners) const {
    return !energy_only ? 7 + 3 * owners : by_atom ? owners : 1;
  }
};

/// A model scheduled for this CPU, with its scratch memory. It allocates only when a system or an
/// environment is larger than any before. One call at a time.
class Evaluator {
 public:
  /// Keeps no reference to the sites. Throws ModelError, or Error for bad options.
  explicit Evaluator(const Sites& sites, const Options& options = {});
  /// For a valid model's potential, which is checked against its limits.
  explicit Evaluator(const Model& model, const Options& options = {});
  /// For a valid committee. Of the calls below it has only `compute`; see ErrorEvaluator.
  Evaluator(const Committee& committee, const Options& options);
  ~Evaluator();

  /// Throws AtomError if atoms coincide or a number is not finite; `out` is then unspecified.
  Totals compute(const Atoms& atoms, const PerAtom& out);

  /// As `compute`, on the calling thread alone, with the scratch memory of one of Options::threads.
  /// Calls with different `thread` may run at the same time.
  Totals compute_as(int thread, const Atoms& atoms, const PerAtom& out);

  /// Only PerAtom::responses, for sites that are valid as Model::response. Throws as `compute`.
  void respond(const Atoms& atoms, Response* responses);

  /// Fills the rows of a least-squares problem, on one thread: column k holds the results of a
  /// linear model whose only weight is a 1 on term k, with terms counted through the sites in
  /// order. `rows` is zeroed by the caller and has `term_count()` columns. Row 0 is the energy,
  /// rows 1 to 6 the virial, and the force on atom i goes to the three from 7 + 3 * owners[i].
  void design(const Atoms& atoms, const int* owners, double* rows,
              const DesignOptions& options = {});

  /// The second derivatives of the energy, without `scale_of_type`, by the positions of the owners;
  /// atom i moves with owners[i]. They are the same for any number of threads. Throws as `compute`
  /// does, and allocates in each call.
  BlockMatrix hessian(const Atoms& atoms, const int* owners, int owner_count);

  size_t term_count() const;
  const char* instruction_set() const;
  /// Bytes held for tables and scratch space.
  size_t memory_usage() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace deltace
