// pair_style deltace. Of LAMMPS' classes it knows the layout of Pair and NeighList only, both
// checked in host_check.cpp; all else goes through the C interface or out-of-line functions.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "deltace/evaluator.hpp"
#include "deltace/model_file.hpp"
#include "entry.hpp"
#include "error.h"
#include "force.h"
#include "group.h"
#include "host_check.hpp"
#include "library.h"
#include "neigh_list.h"
#include "neighbor.h"
#include "pair.h"

namespace deltace {
namespace {

constexpr double kEvInKcalPerMol = 1.602176634e-19 * 6.02214076e23 / 4184;
constexpr int kIgnored = -1;
constexpr int kGroupAll = 1;

/// A square array by pair of types, in the form that LAMMPS reads and writes. It moves only if
/// its size changes.
template <class T>
class TypeTable {
 public:
  T** assign(size_t size, T value) {
    values_.assign(size * size, value);
    rows_.resize(size);
    for (size_t row = 0; row < size; ++row) rows_[row] = &values_[row * size];
    return rows_.data();
  }

 private:
  std::vector<T> values_;
  std::vector<T*> rows_;
};

class PairDeltace final : public LAMMPS_NS::Pair {
 public:
  explicit PairDeltace(LAMMPS_NS::LAMMPS* lammps) : Pair(lammps) {
    single_enable = 0;
    restartinfo = 0;
    one_coeff = 1;
    manybody_flag = 1;
    no_virial_fdotr_compute = 1;
    centroidstressflag = LAMMPS_NS::CENTROID_AVAIL;
  }

  void settings(int count, char** words) override {
    if (count == 0) return;
    if (count != 2 || std::string_view(words[0]) != "device") {
      fail_everywhere("expected `pair_style deltace` or `pair_style deltace device cpu`");
    }
    if (const std::string device = words[1]; device != "cpu") {
      fail_everywhere("device " + device + " is not available: deltace runs on device cpu");
    }
  }

  void coeff(int count, char** words) override {
    const int types = setting("ntypes");
    if (count != 3 + types) {
      fail_everywhere("expected `pair_coeff * * MODEL.dace`, then an element or NULL for each of " +
                      std::to_string(types) + " atom types");
    }
    const double energy_unit = energy_unit_of_host();
    Model model = read(words[2]);
    site_of_type_ = map_types(model, words[2], words + 3, types);
    model_ = std::move(model);
    energy_unit_ = energy_unit;
    start_evaluator();

    setflag = setflag_table_.assign(types + 1, 0);
    cutsq = cutsq_table_.assign(types + 1, 0);
    scale_ = scale_table_.assign(types + 1, 1);
    scale_of_type_.resize(types + 1);
    allocated = 1;
    // In a hybrid, NULL types are left to other styles; alone, they feel no force.
    const bool alone = std::string_view(global<char>("pair_style")) == "deltace";
    cutoff_ = 0;
    for (int i = 1; i <= types; ++i) {
      for (int j = 1; j <= types; ++j) {
        setflag[i][j] = alone || covers(i, j);
        if (!covers(i, j)) continue;
        const Bond& bond = model_.sites[site_of_type_[i]].bonds[site_of_type_[j]];
        cutoff_ = std::max(cutoff_, bond.cutoff());
      }
    }
  }

  void init_style() override {
    if (!setting("newton_pair")) fail_everywhere("newton off is not supported: use `newton on`");
    check_special_bonds();
    serves_ipi_ = lammps_has_id(lmp, "compute", "IPI_PRESS");  // which fix ipi defines
    if (allocated && setting("nthreads") != threads_) start_evaluator();
    neighbor->add_request(this, LAMMPS_NS::NeighConst::REQ_FULL);
  }

  /// One cutoff for all pairs keeps a list valid when a Monte Carlo move changes an atom's type.
  double init_one(int i, int j) override {
    const double cross = scale_[i][j];
    if (covers(i, j) && cross != 1 && (cross != scale_[i][i] || cross != scale_[j][j])) {
      fail_everywhere("scale multiplies the energy of each atom, so it cannot be set for types " +
                      std::to_string(i) + " " + std::to_string(j) +
                      " apart from those atoms: use `* *` or `I I`");
    }
    return cutoff_;
  }

  void compute(int energy_flags, int virial_flags) override {
    ev_init(energy_flags, virial_flags);
    if (!list_matches(lmp, *list)) {
      fail_here(std::string("this LAMMPS has another NeighList class. ") + kRemedy);
    }
    if (serves_ipi_) check_no_atom_is_lost();
    if (list->inum == 0) return;
    for (size_t type = 1; type < scale_of_type_.size(); ++type) {
      scale_of_type_[type] = energy_unit_ * scale_[type][type];
    }

    Atoms atoms;
    atoms.count = setting("nall");
    atoms.positions = per_atom<double*>("x")[0];
    atoms.types = per_atom<int>("type");
    atoms.type_count = int(site_of_type_.size());
    atoms.site_of_type = site_of_type_.data();
    atoms.scale_of_type = scale_of_type_.data();
    choose_centres(atoms);
    atoms.neighbour_counts = list->numneigh;
    atoms.neighbours = list->firstneigh;
    atoms.index_mask = NEIGHMASK;

    PerAtom out;
    out.forces = per_atom<double*>("f")[0];
    if (eflag_atom) out.energies = eatom;
    if (vflag_atom) out.virials = vatom[0];
    if (cvflag_atom) out.centroid_virials = cvatom[0];

    try {
      const Totals totals = evaluator_->compute(atoms, out);
      if (eflag_global) eng_vdwl += totals.energy;
      for (int k = 0; vflag_global && k < 6; ++k) virial[k] += totals.virial[k];
    } catch (const AtomError& failure) {
      fail_here(name_atoms(failure) + " " + failure.what());
    }
  }

  void* extract(const char* name, int& dimensions) override {
    dimensions = 2;
    return std::string_view(name) == "scale" ? scale_ : nullptr;
  }

  double memory_usage() override {
    return Pair::memory_usage() + (evaluator_ ? double(evaluator_->memory_usage()) : 0);
  }

 private:
  int setting(const char* name) const { return lammps_extract_setting(lmp, name); }

  template <class T>
  T* global(const char* name) const {
    return static_cast<T*>(lammps_extract_global(lmp, name));
  }

  template <class T>
  T* per_atom(const char* name) const {
    return static_cast<T*>(lammps_extract_atom(lmp, name));
  }

  /// For faults in the script, which all ranks meet together.
  [[noreturn]] void fail_everywhere(const std::string& cause) const {
    error->all(FLERR, "pair_style deltace: " + cause);
  }

  /// For faults that this rank may be alone to meet. Ends the whole job.
  [[noreturn]] void fail_here(const std::string& cause) const {
    const std::string message = "pair_style deltace: " + cause;
    if (!screen && !logfile) std::fprintf(stderr, "ERROR: %s\n", message.c_str());
    error->one(FLERR, message);
  }

  bool covers(int i, int j) const {
    return site_of_type_[i] != kIgnored && site_of_type_[j] != kIgnored;
  }

  /// One eV in the script's units. Both of these measure lengths in Å.
  double energy_unit_of_host() const {
    const std::string units = global<char>("units");
    if (units == "metal") return 1;
    if (units == "real") return kEvInKcalPerMol;
    fail_everywhere("units " + units + " are not supported: use `units metal` or `units real`");
  }

  /// Every rank reads the file itself.
  Model read(const std::string& name) const {
    const std::string found = LAMMPS_NS::utils::get_potential_file_path(name);
    try {
      return read_model(found.empty() ? name : found);
    } catch (const Error& failure) {
      fail_here(failure.what());
    }
  }

  std::vector<int> map_types(const Model& model, const std::string& file, char** names,
                             int types) const {
    std::vector<int> sites(types + 1, kIgnored);
    for (int type = 1; type <= types; ++type) {
      const std::string name = names[type - 1];
      std::string known;
      for (size_t site = 0; site < model.sites.size(); ++site) {
        if (model.sites[site].element == name) sites[type] = int(site);
        known += " " + model.sites[site].element;
      }
      if (sites[type] == kIgnored && name != "NULL") {
        fail_here(file + " has no element " + name + "; it has" + known);
      }
    }
    if (*std::max_element(sites.begin(), sites.end()) == kIgnored) {
      fail_everywhere("every atom type is NULL");
    }
    sites[0] = sites[1];  // Unused by LAMMPS; an ignored type would slow the kernels.
    return sites;
  }

  void start_evaluator() {
    Options options;
    options.threads = threads_ = setting("nthreads");
    try {
      evaluator_.emplace(model_.potential(), options);
    } catch (const Error& failure) {
      fail_here(failure.what());
    }
  }

  /// LAMMPS leaves a pair out of its lists when both of its weights are zero. Bond types count,
  /// not bonds, since a run can create those.
  void check_special_bonds() const {
    if (setting("nbondtypes") <= 0) return;
    const double *lj = global<double>("special_lj"), *coulomb = global<double>("special_coul");
    for (int level = 1; level <= 3; ++level) {
      if (lj[level] != 0 || coulomb[level] != 0) continue;
      fail_everywhere("special_bonds hides 1-" + std::to_string(level + 1) +
                      " neighbours from the model. Use `special_bonds lj/coul 1 1 1`, or write "
                      "1e-100 for each 0 if other styles need the exclusions");
    }
  }

  /// fix ipi drops an atom that has diffused more than two box lengths, and LAMMPS looks for lost
  /// atoms only when it prints.
  void check_no_atom_is_lost() const {
    if (group->count(0) == *global<int64_t>("natoms")) return;
    fail_everywhere("fix ipi lost atoms far outside the box: give i-PI's <ffsocket> pbc=\"true\"");
  }

  /// To try a deletion, fix gcmc takes the atom out of the group `all` and of the neighbour lists.
  /// It must not keep the energy of an isolated atom, which would bias the acceptance.
  void choose_centres(Atoms& atoms) {
    const int* const groups = per_atom<int>("mask");
    const auto exists = [groups](int atom) { return groups[atom] & kGroupAll; };
    const int *const first = list->ilist, *const last = first + list->inum;
    atoms.centres = first;
    atoms.centre_count = list->inum;
    if (std::all_of(first, last, exists)) return;
    existing_.clear();
    std::copy_if(first, last, std::back_inserter(existing_), exists);
    atoms.centres = existing_.data();
    atoms.centre_count = int(existing_.size());
  }

  std::string name_atoms(const AtomError& failure) const {
    const auto id = [&](int index) {
      return std::to_string(setting("tagint") == sizeof(int64_t) ? per_atom<int64_t>("id")[index]
                                                                 : per_atom<int32_t>("id")[index]);
    };
    const std::string step = "at step " + std::to_string(*global<int64_t>("ntimestep")) + ", ";
    if (failure.neighbour < 0) return step + "atom ID " + id(failure.atom);
    return step + "atom IDs " + id(failure.atom) + " and " + id(failure.neighbour);
  }

  Model model_;
  std::optional<Evaluator> evaluator_;
  int threads_ = 0;
  bool serves_ipi_ = false;
  double cutoff_ = 0, energy_unit_ = 1;
  std::vector<int> site_of_type_, existing_;
  std::vector<double> scale_of_type_;
  double** scale_ = nullptr;  ///< What fix adapt writes to. The diagonal scales site energies.
  TypeTable<int> setflag_table_;
  TypeTable<double> cutsq_table_, scale_table_;
};

}  // namespace
}  // namespace deltace

void* deltace_new_pair(void* host, const char** mismatch) {
  const auto lammps = static_cast<LAMMPS_NS::LAMMPS*>(host);
  *mismatch = deltace::pair_mismatch(lammps);
  return *mismatch ? nullptr : static_cast<LAMMPS_NS::Pair*>(new deltace::PairDeltace(lammps));
}
