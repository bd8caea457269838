#include "hessian_builder.hpp"

#include <algorithm>
#include <exception>
#include <numeric>

namespace deltace {
namespace {

/// Lists of indices, one after another.
struct Lists {
  std::vector<int64_t> starts{0};
  std::vector<int32_t> items;

  int count() const { return int(starts.size()) - 1; }
  void end_list() { starts.push_back(int64_t(items.size())); }
};

/// For each of `item_count` items, the lists that hold it, in increasing order.
Lists transposed(const Lists& lists, int item_count) {
  Lists result{std::vector<int64_t>(item_count + 2), std::vector<int32_t>(lists.items.size())};
  for (const int32_t item : lists.items) ++result.starts[item + 2];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  for (int list = 0; list < lists.count(); ++list) {
    for (int64_t k = lists.starts[list]; k < lists.starts[list + 1]; ++k) {
      result.items[result.starts[lists.items[k] + 1]++] = list;
    }
  }
  result.starts.pop_back();
  return result;
}

/// For each centre, the owners of the atoms that its energy depends on.
Lists site_members(const std::vector<SitePlan>& plans, const Atoms& atoms, const int* owners) {
  constexpr double kRounding = 1 + 1e-12;  // The kernels may round a length the other way.
  Lists members;
  for (int c = 0; c < atoms.centre_count; ++c) {
    const int centre = atoms.centres[c], site = atoms.site_of_type[atoms.types[centre]];
    if (site < 0) continue;
    members.items.push_back(owners[centre]);
    for (int k = 0; k < atoms.neighbour_counts[centre]; ++k) {
      const size_t other = atoms.neighbours[centre][k] & atoms.index_mask;
      double squared = 0;
      for (int a = 0; a < 3; ++a) {
        const double step =
            atoms.positions[3 * other + a] - atoms.positions[3 * size_t(centre) + a];
        squared += step * step;
      }
      const Route route = plans[site].routes[1 + atoms.site_of_type[atoms.types[other]]];
      if (squared < kRounding * route.cutoff_squared) members.items.push_back(owners[other]);
    }
    if (int64_t(members.items.size()) - members.starts.back() > kMaxHessianBonds + 1) {
      throw_too_many_bonds(centre);
    }
    members.end_list();
  }
  return members;
}

/// Zeros, with a block for each two owners that some site depends on together.
BlockMatrix empty_matrix(const Lists& members, int owner_count) {
  const Lists sites = transposed(members, owner_count);
  std::vector<int32_t> last_row(owner_count, -1), found(owner_count + 1);
  Lists rows;
  for (int row = 0; row < owner_count; ++row) {
    int count = 0;
    for (int64_t s = sites.starts[row]; s < sites.starts[row + 1]; ++s) {
      const int site = sites.items[s];
      for (int64_t k = members.starts[site]; k < members.starts[site + 1]; ++k) {
        const int32_t column = found[count] = members.items[k];
        count += last_row[column] != row;
        last_row[column] = row;
      }
    }
    rows.items.insert(rows.items.end(), found.begin(), found.begin() + count);
    rows.end_list();
  }
  rows = transposed(rows, owner_count);  // The pattern is symmetric, so this only sorts the rows.
  const size_t count = rows.items.size();
  return {std::move(rows.starts), std::move(rows.items), std::vector<double>(9 * count)};
}

void add_transpose(BlockMatrix& matrix) {
  std::vector<int64_t> next = matrix.row_starts;
  for (size_t row = 0; row + 1 < next.size(); ++row) {
    for (int64_t k = next[row]; k < matrix.row_starts[row + 1]; ++k) {
      double* const upper = &matrix.blocks[9 * k];
      double* const lower = &matrix.blocks[9 * next[matrix.columns[k]]++];
      double sum[9];
      for (int e = 0; e < 9; ++e) sum[e] = upper[e] + lower[e % 3 * 3 + e / 3];
      for (int e = 0; e < 9; ++e) upper[e] = lower[e % 3 * 3 + e / 3] = sum[e];
    }
  }
}

void add_block(double weight, const double* __restrict block, double* __restrict target) {
#pragma GCC unroll 9
  for (int e = 0; e < 9; ++e) target[e] += weight * block[e];
}

/// Adds half of each site's Hessian to the rows of thread `index`: the other half is its transpose.
/// `places` has room for every column.
void add_sites(const SiteHessians& sites, int site_count, const int* owners, int index, int threads,
               int32_t* places, BlockMatrix& matrix) {
  for (int site = 0; site < site_count; ++site) {
    const int32_t* const members = sites.members.data<int32_t>() + site * sites.member_count;
    for (int j = 0; j < sites.member_count; ++j) {
      const int row = owners[members[j]];
      if (row % threads != index) continue;
      const int64_t start = matrix.row_starts[row];
      const int32_t* const columns = &matrix.columns[start];
      const int length = int(matrix.row_starts[row + 1] - start);
#pragma GCC unroll 4
      for (int k = 0; k < length; ++k) places[columns[k]] = k;
      double* const targets = &matrix.blocks[9 * start];
      const double* const blocks =
          sites.blocks.data<double>() + site * sites.stride + 9 * SiteHessians::row_start(j);
      for (int k = 0; k < j; ++k)
        add_block(1, blocks + 9 * k, targets + 9 * places[owners[members[k]]]);
      add_block(0.5, blocks + 9 * j, targets + 9 * places[row]);
    }
  }
}

struct Worker {
  Workspace workspace;
  SiteHessians sites;
  std::vector<int32_t> places;
  std::exception_ptr failure;
};

}  // namespace

HessianBuilder::HessianBuilder(const KernelSet& kernels, const std::vector<SitePlan>& plans,
                               ThreadPool& pool)
    : kernels_(kernels), plans_(plans), pool_(pool), hessian_plans_(plans.size()) {}

/// One element after another, so that the batches of a turn take about equally long.
std::vector<HessianBuilder::Job> HessianBuilder::gather_jobs(const Atoms& atoms) {
  std::vector<Job> jobs;
  for (int site = 0; site < int(plans_.size()); ++site) {
    for (int c = 0; c < atoms.centre_count; ++c) {
      const int atom = atoms.centres[c];
      if (atoms.site_of_type[atoms.types[atom]] != site) continue;
      if (hessian_plans_[site].groups.empty()) hessian_plans_[site] = plan_hessian(plans_[site]);
      if (jobs.empty() || jobs.back().site != site || jobs.back().batch.count == kernels_.lanes) {
        jobs.push_back({site, {0, {}, true}});
      }
      Batch& batch = jobs.back().batch;
      batch.atoms[batch.count++] = atom;
    }
  }
  return jobs;
}

BlockMatrix HessianBuilder::build(const Atoms& atoms, const int* owners, int owner_count,
                                  int threads) {
  const std::vector<Job> jobs = gather_jobs(atoms);
  BlockMatrix matrix = empty_matrix(site_members(plans_, atoms, owners), owner_count);
  threads = std::clamp(int(jobs.size()), 1, threads);
  std::vector<Worker> workers(threads);
  for (Worker& worker : workers) worker.places.resize(owner_count);

  for (size_t first = 0; first < jobs.size(); first += threads) {
    const int busy = int(std::min<size_t>(threads, jobs.size() - first));
    pool_.run(busy, [&](int index) {
      try {
        const auto& [site, batch] = jobs[first + index];
        kernels_.hessian(plans_[site], hessian_plans_[site], atoms, batch, workers[index].workspace,
                         workers[index].sites);
      } catch (...) {
        workers[index].failure = std::current_exception();
      }
    });
    for (const Worker& worker : workers) {
      if (worker.failure) std::rethrow_exception(worker.failure);
    }
    pool_.run(threads, [&](int index) {
      for (int source = 0; source < busy; ++source) {
        add_sites(workers[source].sites, jobs[first + source].batch.count, owners, index, threads,
                  workers[index].places.data(), matrix);
      }
    });
  }
  add_transpose(matrix);
  return matrix;
}

}  // namespace deltace
