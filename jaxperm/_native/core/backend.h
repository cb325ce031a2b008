// The inner loops, which are compiled once for each instruction set.
//
// They take plain pointers and call nothing in the standard library. An inline function
// shared with other files could otherwise be linked in its AVX-512 form, and run on a
// CPU that lacks it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace jaxperm {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(size_t) == 8);

// The widest vector of any instruction set.
constexpr size_t kMaxVectorBytes = 64;
constexpr size_t kMaxLanes = kMaxVectorBytes / 4;
// What `split_total` may use past the end of its arrays.
constexpr size_t kSlackBytes = 4 * kMaxVectorBytes;
// The most keys that one call of `sort` takes.
constexpr size_t kMaxShortSort = 2048;
// The most words that one call of `compare_all` takes, so that its byte counters hold.
constexpr size_t kMaxWords = 128;

// For kernels/merges.h: the most keys, and distinct values, that 15 bits can number;
// the most items, of which a table holds all; and the largest group compared pair by
// pair.
constexpr size_t kMaxMergedKeys = size_t{1} << 15;
constexpr size_t kMaxItemsToMerge = size_t{1} << 18;
constexpr size_t kMaxSmallGroup = 16;

enum class Kind : uint8_t { kFloat, kSigned, kUnsigned };

template <class Key>
struct Bounds {
  Key least;
  Key most;
};

// Where a sorted part of a sample goes: from position `first` of both arrays on.
struct Sorted {
  uint32_t* items;
  uint32_t* starts;  // the first position of each one's tied group
  size_t first;
};

// For values of 32 or 64 bits. See kernels/keys.h and kernels/sort.h.
template <class Key>
struct SortKernels {
  size_t (*read_keys)(const void* values, size_t n, Kind kind, bool descending,
                      Key* keys);
  Bounds<Key> (*bound)(const Key* keys, size_t n);
  void (*sort)(const Key* keys, const uint32_t* items, size_t n, Sorted out);
};

// One bit for each pair of items, as `[word][lane]`, with a sample in each lane.
struct PairBits {
  uint32_t* rising;
  uint32_t* untied;
};

// Pairs of items, for an x and a y in each lane.
struct LaneCounts {
  int32_t discordant[kMaxLanes];
  int32_t tied_in_x[kMaxLanes];
  int32_t tied_in_y[kMaxLanes];
  int32_t tied_in_either[kMaxLanes];
};

struct Span {
  uint32_t start;
  uint32_t size;
};

// A sample x for kernels/merges.h, as core/count_merges.cc lists it.
struct LaneList {
  const uint32_t* items;
  size_t n;
  size_t above;
  const Span* small;
  size_t num_small;
  const Span* large;
  size_t num_large;
  bool is_whole;      // no group is left out
  bool is_one_group;  // so it orders no pair of its list
};

// A strip of samples y, as `[item][lane]`. A key is twice a level, less 2^15.
struct LaneTable {
  const int16_t* keys;
  const int32_t* leads;
};

// For each y of a strip, counts over the pairs of x's list.
struct LaneTally {
  uint32_t discordant[2 * kMaxLanes];
  uint32_t joint_ties[2 * kMaxLanes];
  uint32_t tied[2 * kMaxLanes];  // in y; only if a group is left out
  int64_t leads[2 * kMaxLanes];
};

// Two samples x and y, listed in x's order, for one sweep of kernels/tree.h.
struct Sweep {
  size_t n;
  const uint32_t* x;  // where each item's tied group starts in x
  const uint32_t* y;  // and in y
  double* tree;       // `TreeSize(n)` numbers, aligned to a vector
};

// A number for each position of x, and one for each position of y.
template <class T>
struct ByPosition {
  T* x;
  T* y;
};

// A value for each sample, `stride` apart.
struct Strided {
  const int32_t* values;
  size_t stride;
};

template <class Real>
using SameSizeInt = std::conditional_t<sizeof(Real) == 4, int32_t, int64_t>;

enum class SmoothSum : uint8_t { kSigns, kChanges, kLoss };

// A list for kernels/smooth.h. Each array is filled up to `stride`, in whole vectors.
template <class Real>
struct SmoothList {
  size_t n;
  size_t stride;
  Real per_width;
  bool logistic;
  const Real* values;
  const SameSizeInt<Real>* keys;  // for a loss, the order that the values should have
  const Real* columns;            // the changes, or the 2 * `rank` factors of weights
  size_t rank;
};

// An item of a sorted list, for kernels/sweeps.h.
template <class Real>
struct Point {
  double scaled;  // the decay from the point before; or its place, in core/windows.h
  double sum;
  Real value;
  Real earlier;  // its weight as the earlier of a pair
  Real later;
  uint32_t place;  // in the order of the keys
  uint32_t start;  // of the points less than a width before it
  uint32_t stop;   // and of those after it
};

template <class Real>
struct Points {
  Point<Real>* points;
  size_t n;
  double per_width;
};

// The places of the points that count as the earlier of a pair, and as the later.
struct Sides {
  uint32_t earlier_below;
  uint32_t later_from;
};

template <class Real>
struct SmoothKernels {
  using Kernel = void (*)(const SmoothList<Real>& list, double* sums);
  Kernel signs;
  Kernel changes;
  Kernel loss;  // three sums: the slope, and the item's part in each of a `Loss`
  void (*decays)(Points<Real> list, bool complement);
  void (*sweep_signs)(Points<Real> list);
  double (*sweep_slopes)(Points<Real> list, Sides sides);
};

struct Backend {
  const char* name;
  size_t lanes;  // 32-bit lanes in a vector

  // Nanoseconds on one core, from which `CountPairs` picks its method.
  double pack_time;     // one pair of items, in every lane
  double compare_time;  // one word of 32 pairs, in every lane
  double split_time;    // one bit of one item
  double merge_time;    // one step of one key, in every 16-bit lane

  SortKernels<uint32_t> narrow;
  SortKernels<uint64_t> wide;

  // See kernels/bits.h.
  bool (*pack)(const int32_t* keys, size_t n, size_t first_pair, size_t pairs,
               PairBits bits, int32_t* untied);
  void (*compare_all)(PairBits x, size_t rows, PairBits y, size_t words, bool tied,
                      int32_t* discordant, int32_t* untied);

  // See kernels/paired.h.
  void (*compare_paired)(const int32_t* x, const int32_t* y, size_t n,
                         LaneCounts* counts);

  // See kernels/splits.h. Both take values of `bytes` bytes, 2 or 4.
  uint64_t (*split_total)(void* values, size_t bytes, size_t n, int bits,
                          void* scratch);
  uint64_t (*joint_ties)(const void* x, const void* y, size_t bytes, size_t n);

  // See kernels/merges.h. `room` holds twice the list, and eight more vectors.
  void (*count_by_merges)(const LaneList& list, LaneTable table, int16_t* room,
                          LaneTally* tally);

  // See kernels/tree.h.
  double (*dominance_sum)(Sweep sweep, ByPosition<const double> earlier,
                          ByPosition<const double> later, bool minimum);
  void (*dominance_gradient)(Sweep sweep, ByPosition<const double> earlier,
                             ByPosition<const double> later, double scale,
                             ByPosition<double> d_earlier, ByPosition<double> d_later);

  // See kernels/contrast.h.
  void (*contrast)(Strided own, Strided others, size_t count, const int32_t* weights,
                   size_t samples, int32_t* sums);

  SmoothKernels<float> smooth_floats;
  SmoothKernels<double> smooth_doubles;
};

// Bounds the numbers in the tree for n items: n (1 + 1/8 + ...), and some padding.
static constexpr size_t TreeSize(size_t n) { return n + n / 7 + 96; }

static constexpr int BitWidth(uint64_t value) {
  return value == 0 ? 0 : 64 - __builtin_clzll(value);
}

extern const Backend kScalar;
#ifdef __x86_64__
extern const Backend kAvx2;
extern const Backend kAvx512;
extern const Backend kAvx512Vbmi2;
#endif
#ifdef __aarch64__
extern const Backend kNeon;
#endif

}  // namespace jaxperm
