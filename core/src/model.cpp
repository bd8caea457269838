#include "deltace/model.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "deltace/error.hpp"
#include "site_validation.hpp"
#include "text.hpp"

namespace deltace {
namespace {

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) throw ModelError(text(parts...));
}

bool all_finite(const std::vector<double>& values) {
  return std::all_of(values.begin(), values.end(), [](double v) { return std::isfinite(v); });
}

bool within(int32_t index, size_t count) { return index >= 0 && size_t(index) < count; }

bool is_element_name(const std::string& name) {
  const auto allowed = [](char c) { return c > ' ' && c <= '~'; };
  return !name.empty() && name.size() <= 16 && std::all_of(name.begin(), name.end(), allowed);
}

bool is_valid_node(const std::vector<Node>& nodes, size_t index) {
  const Node& node = nodes[index];
  switch (node.kind) {
    case NodeKind::kOne:
      return node.l == 0;
    case NodeKind::kDensity:
      return within(node.l, kMaxDensityL + 1);
    case NodeKind::kCoupling: {
      if (!within(node.left, index) || !within(node.right, index)) return false;
      const int a = nodes[node.left].l, b = nodes[node.right].l;
      return a >= b && node.l >= a - b && node.l <= std::min(a + b, kMaxCoupledL);
    }
    case NodeKind::kComponent:
      return node.l == 0 && within(node.left, index) &&
             within(node.right, size_t(2 * nodes[node.left].l + 1));
    case NodeKind::kInput:
      return within(node.left, kInputL.size()) && node.l == kInputL[node.left];
  }
  return false;
}

void validate_bond(const Bond& bond, const Site& site, const std::string& where) {
  const auto& knots = bond.knots;
  require(knots.size() >= 2 && knots.size() <= kMaxIntervals + 1, where, " has ", knots.size(),
          " knots; the limits are 2 and ", kMaxIntervals + 1);
  require(all_finite(knots) && knots.front() >= 1e-6 && knots.back() <= kMaxCutoff &&
              std::adjacent_find(knots.begin(), knots.end(), std::greater_equal<>()) == knots.end(),
          where, " needs knots that increase from at least 1e-6 to at most ", kMaxCutoff, " Å");
  require(bond.degree >= 1 && bond.degree <= kMaxTableDegree, where, " has polynomials of degree ",
          bond.degree, "; the limits are 1 and ", kMaxTableDegree);
  require(bond.columns >= 1 && bond.columns <= kMaxColumns, where, " has ", bond.columns,
          " radial functions; the limits are 1 and ", kMaxColumns);
  require(bond.coefficients.size() == (knots.size() - 1) * (bond.degree + 1) * bond.columns, where,
          " has a table of the wrong size");
  require(all_finite(bond.coefficients), where, " has a coefficient that is not finite");
  require(all_finite({bond.switch_start, bond.switch_width}) && bond.switch_width >= 0, where,
          " has an invalid switch");
  for (const auto& [column, node] : bond.contributions) {
    require(within(column, size_t(bond.columns)) && within(node, site.nodes.size()) &&
                site.nodes[node].kind == NodeKind::kDensity,
            where, " cannot add column ", column, " to node ", node);
  }
}

void validate_embedding(const Embedding& embedding, const std::string& where) {
  require(!embedding.functions.empty() && embedding.functions.size() < kMaxOutputs, where, " has ",
          embedding.functions.size(), " embedding functions; the limits are 1 and ",
          kMaxOutputs - 1);
  for (const auto& [shape, weight, exponent] : embedding.functions) {
    require(within(int32_t(shape), size_t(Shape::kFloored) + 1) && all_finite({weight, exponent}) &&
                exponent > 0 && (shape != Shape::kShiftedPower || exponent != 1),
            where, " has an invalid embedding function");
  }
  require(within(int32_t(embedding.switch_kind), size_t(Switch::kCrowding) + 1) &&
              all_finite({embedding.switch_start, embedding.switch_width}) &&
              embedding.switch_width >= 0,
          where, " has an invalid switch");
}

void validate_response(const Site& site) {
  const std::string where = "the response of element " + site.element;
  require(site.offset == 0 && site.embedding.is_identity(), where, " is not linear");
  const std::vector<int> inputs = input_counts(site);
  for (const Term& term : site.terms) {
    require(inputs[term.left] + inputs[term.right] == 1, where,
            " has a term without exactly one input");
  }
}

}  // namespace

void validate_site(const Site& site, const std::vector<std::string>& elements) {
  const std::string where = "element " + site.element;
  require(std::isfinite(site.offset), where, " has an energy offset that is not finite");
  validate_embedding(site.embedding, where);

  long components = 0;
  for (size_t k = 0; k < site.nodes.size(); ++k) {
    require(is_valid_node(site.nodes, k), where, ": node ", k,
            " is invalid, or exceeds l = ", kMaxDensityL, " for densities or l = ", kMaxCoupledL,
            " for couplings");
    components += 2 * site.nodes[k].l + 1;
  }
  require(components <= kMaxComponents, where, " has ", components,
          " node components; the limit is ", kMaxComponents);

  require(site.weights.size() == site.terms.size(), where, " has ", site.terms.size(),
          " terms but ", site.weights.size(), " weights");
  require(all_finite(site.weights), where, " has a weight that is not finite");
  for (size_t k = 0; k < site.terms.size(); ++k) {
    const auto& [left, right, output] = site.terms[k];
    require(within(left, site.nodes.size()) && within(right, site.nodes.size()) &&
                site.nodes[left].l == site.nodes[right].l &&
                within(output, size_t(site.embedding.outputs())),
            where, ": term ", k, " is invalid");
  }

  require(site.bonds.size() == elements.size(), where, " has ", site.bonds.size(), " bonds for ",
          elements.size(), " elements");
  for (size_t k = 0; k < site.bonds.size(); ++k) {
    validate_bond(site.bonds[k], site, text("bond ", site.element, "-", elements[k]));
  }
}

const Sites& Model::potential() const {
  require(!sites.empty(),
          "the model has no energies or forces: it was fitted to response properties alone");
  return sites;
}

double longest_cutoff(const Sites& sites) {
  double longest = 0;
  for (const Site& site : sites) {
    for (const Bond& bond : site.bonds) longest = std::max(longest, bond.cutoff());
  }
  return longest;
}

std::vector<int> input_counts(const Site& site) {
  std::vector<int> counts;
  for (const Node& node : site.nodes) {
    int count = node.kind == NodeKind::kInput;
    if (node.kind == NodeKind::kComponent) count = counts[node.left];
    if (node.kind == NodeKind::kCoupling) count = counts[node.left] + counts[node.right];
    counts.push_back(std::min(count, 2));
  }
  return counts;
}

void validate(const Sites& sites) {
  require(!sites.empty() && sites.size() <= kMaxElements, "the model has ", sites.size(),
          " elements; the limits are 1 and ", kMaxElements);
  std::set<std::string> names;
  std::vector<std::string> elements;
  for (const Site& site : sites) {
    require(is_element_name(site.element),
            "an element's name must be 1 to 16 ASCII characters with no space");
    require(names.insert(site.element).second, "element ", site.element, " appears twice");
    elements.push_back(site.element);
  }
  for (const Site& site : sites) validate_site(site, elements);
}

void validate(const Model& model) {
  if (!model.sites.empty() || model.response.empty()) validate(model.sites);
  if (!model.response.empty()) validate(model.response);
  for (const Site& site : model.response) validate_response(site);
}

}  // namespace deltace
