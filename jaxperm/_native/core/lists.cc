// An inverted index finds the shared items, so that lists which share none cost
// nothing.
#include "core/lists.h"

#include <numeric>
#include <vector>

#include "core/buffer.h"
#include "core/statistics.h"

namespace jaxperm {
namespace {

// Up to this many, comparing all pairs is the quickest way to count inversions.
constexpr size_t kFewItems = 192;

// The items that two lists share, in a's order.
struct Overlap {
  size_t size;
  const int32_t* in_a;  // their positions
  const int32_t* in_b;
  size_t a_length;
  size_t b_length;
};

// For each item, the lists that hold it and its positions there.
class Index {
 public:
  struct Place {
    uint32_t row;
    int32_t position;
  };

  Index(const Lists& lists, size_t num_items)
      : num_items_(num_items), lengths_(lists.rows), edges_(num_items + 1) {
    for (size_t row = 0; row < lists.rows; ++row) {
      lengths_[row] = Length(lists, row);
      for (size_t at = 0; at < lengths_[row]; ++at) {
        ++edges_[lists.items[row * lists.k + at]];
      }
    }
    std::partial_sum(edges_.begin(), edges_.end(), edges_.begin());
    places_.resize(edges_.back());
    for (size_t row = 0; row < lists.rows; ++row) {
      for (size_t at = 0; at < lengths_[row]; ++at) {
        places_[--edges_[lists.items[row * lists.k + at]]] = {uint32_t(row),
                                                              int32_t(at)};
      }
    }
  }

  [[nodiscard]] size_t Length(const Lists& lists, size_t row) const {
    const int32_t* first = lists.items + row * lists.k;
    const auto ends = [&](int32_t item) { return size_t(item) >= num_items_; };
    return std::find_if(first, first + lists.k, ends) - first;
  }

  [[nodiscard]] size_t IndexedLength(size_t row) const { return lengths_[row]; }

  // Visits an item's places, in the rows from `first_row` on.
  template <class Visit>
  void Find(size_t item, size_t first_row, Visit visit) const {
    const Place* stop = places_.data() + edges_[item + 1];
    for (const Place* place = places_.data() + edges_[item];
         place < stop && place->row >= first_row; ++place) {
      visit(*place);
    }
  }

 private:
  size_t num_items_;
  std::vector<uint32_t> lengths_;
  std::vector<uint32_t> edges_;  // where each item's places start
  std::vector<Place> places_;    // by falling row
};

// Writes `measure(overlap)`, a tuple, to the Grams; and 0 where no item is shared.
template <class Measure, class... Values>
void ForOverlaps(Machine machine, const ListJob& job, Measure measure,
                 Values*... grams) {
  const Lists& a = job.a;
  const size_t p = job.b.rows;
  const size_t most = std::min(a.k, job.b.k);
  const Index index(job.b, a.rows * a.k + (job.symmetric ? 0 : p * job.b.k));
  machine.threads.ForRanges(a.rows * p, 1, [&](size_t from, size_t to) {
    (std::fill(grams + from, grams + to, Values{}), ...);
  });
  machine.threads.Share(a.rows, double(p * most + 10 * a.k), [&](Tasks& tasks) {
    // For each list of b, `most` positions in a and then as many in b.
    const Buffer<int32_t> positions(2 * p * most);
    std::vector<uint32_t> sizes(p);
    std::vector<uint32_t> found;
    for (size_t i = 0; tasks.Next(i);) {
      const size_t length = index.Length(a, i);
      for (size_t at = 0; at < length; ++at) {
        index.Find(a.items[i * a.k + at], job.symmetric ? i : 0, [&](auto place) {
          const size_t size = sizes[place.row];
          if (size == 0) found.push_back(place.row);
          if (size == most) return;  // Only if a list repeats an item.
          int32_t* slot = &positions[2 * most * place.row + size];
          slot[0] = int32_t(at);
          slot[most] = place.position;
          ++sizes[place.row];
        });
      }
      for (const size_t j : found) {
        const int32_t* in_a = &positions[2 * most * j];
        const auto values =
            measure(Overlap{std::exchange(sizes[j], 0), in_a, in_a + most, length,
                            index.IndexedLength(j)});
        std::tie(grams[i * p + j]...) = values;
        if (job.symmetric) std::tie(grams[j * p + i]...) = values;
      }
      found.clear();
    }
  });
}

// For values below `kMaxCountedLength`.
int64_t Inversions(const Backend& backend, const int32_t* values, size_t n) {
  if (n <= kFewItems) {
    int32_t count = 0;
    for (size_t j = 1; j < n; ++j) {
      for (size_t i = 0; i < j; ++i) count += values[i] > values[j];
    }
    return count;
  }
  // See kernels/splits.h.
  const size_t room = n + kSlackBytes / sizeof(uint16_t);
  const Buffer<uint16_t> list(2 * room);
  const int bits = BitWidth(*std::max_element(values, values + n));
  const auto total = [&] {
    return backend.split_total(list.data(), sizeof(uint16_t), n, bits, &list[room]);
  };
  std::copy_n(values, n, list.data());
  const uint64_t as_listed = total();
  std::vector<uint16_t> counts(size_t{1} << bits);
  for (size_t i = 0; i < n; ++i) ++counts[values[i]];
  uint16_t* next = list.data();
  for (size_t value = 0; value < counts.size(); ++value) {
    next = std::fill_n(next, counts[value], value);
  }
  return int64_t(as_listed - total());
}

}  // namespace

void CountOverlaps(Machine machine, const ListJob& job, int32_t* shared,
                   int32_t* opposed) {
  const auto measure = [&](const Overlap& both) {
    // A position counts the items ahead. The other list puts any that it lacks behind.
    int64_t count = -2 * NumPairs(both.size);
    for (size_t i = 0; i < both.size; ++i) count += both.in_a[i] + both.in_b[i];
    count += Inversions(machine.backend, both.in_b, both.size);
    return std::tuple(int32_t(both.size), int32_t(count));
  };
  ForOverlaps(machine, job, measure, shared, opposed);
}

template <class Real>
void SumDepths(Machine machine, const ListJob& job, const Real* by_depth,
               const Real* by_length, Real* sums, bool* nested) {
  const auto measure = [&](const Overlap& both) {
    const auto [shorter, longer] = std::minmax(both.a_length, both.b_length);
    double sum = 0;
    size_t early = 0;
    size_t aligned = 0;
    for (size_t i = 0; i < both.size; ++i) {
      const auto later = size_t(std::max(both.in_a[i], both.in_b[i]));
      sum += by_depth[later];
      early += later < shorter;
      aligned += both.in_a[i] == both.in_b[i];
    }
    sum += double(early) * by_length[shorter] +
           double(both.size - early) * by_length[longer];
    return std::tuple(Real(sum), aligned == shorter);
  };
  ForOverlaps(machine, job, measure, sums, nested);
}

template <class Real>
void SumPairWeights(Machine machine, const ListJob& job, const Real* weights,
                    Real* sums) {
  const auto measure = [weights, side = job.longest()](const Overlap& both) {
    double sum = 0;
    for (size_t i = 0; i < both.size; ++i) {
      const Real* a_row = weights + both.in_a[i] * side;
      const Real* b_row = weights + both.in_b[i] * side;
      // Weights on and below the diagonal are 0, so a discordant pair adds nothing.
      double row = 0;
      for (size_t j = i + 1; j < both.size; ++j) {
        row += double(a_row[both.in_a[j]]) * b_row[both.in_b[j]];
      }
      sum += row;
    }
    return std::tuple(Real(sum));
  };
  ForOverlaps(machine, job, measure, sums);
}

template void SumDepths(Machine, const ListJob&, const float*, const float*, float*,
                        bool*);
template void SumDepths(Machine, const ListJob&, const double*, const double*, double*,
                        bool*);
template void SumPairWeights(Machine, const ListJob&, const float*, float*);
template void SumPairWeights(Machine, const ListJob&, const double*, double*);

}  // namespace jaxperm
