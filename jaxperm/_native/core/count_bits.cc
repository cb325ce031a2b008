// Runs kernels/bits.h over whole Grams. A strip is as many samples as a vector has
// lanes.
#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "core/count.h"
#include "core/lanes.h"

namespace jaxperm {
namespace {

// Pairs are packed and compared a chunk at a time, so that ties slow only their own
// chunk.
constexpr size_t kChunkPairs = 32 * kMaxWords;
// A round packs as many chunks of every sample as fit in this, but at least a few.
constexpr size_t kRoundBytes = size_t{1} << 22;
constexpr size_t kFewestChunks = 4;

// The pairs of one chunk.
struct Chunk {
  size_t first;
  size_t pairs;

  Chunk(size_t n, size_t number)
      : first(number * kChunkPairs),
        pairs(std::min(NumPairs(n) - first, kChunkPairs)) {}

  [[nodiscard]] size_t words() const { return CeilDiv(pairs, 32); }
};

// One side of a Gram: its keys, and its bits for the chunks of one round.
class Strips {
 public:
  Strips(Machine machine, const CountSide& side, size_t chunks_per_round)
      : machine_(machine),
        side_(side),
        n_(side.samples.n),
        lanes_(machine.backend.lanes),
        count_(CeilDiv(side.samples.rows, lanes_)),
        chunks_(chunks_per_round),
        plane_(Chunk(n_, 0).words() * lanes_),
        keys_(count_ * n_ * lanes_),
        bits_(count_ * chunks_ * 2 * plane_),
        tied_(count_ * chunks_),
        untied_(count_ * lanes_) {
    machine.threads.Share(count_, double(2 * n_ * lanes_), [&](Tasks& tasks) {
      LaneReader reader(machine, side.samples);
      for (size_t strip = 0; tasks.Next(strip);) {
        for (size_t lane = 0; lane < lanes_; ++lane) {
          const size_t row = strip * lanes_ + lane;
          if (row < side.samples.rows) {
            side.has_nan[row] = reader.Read(row, Keys(strip) + lane);
          } else {
            reader.Pad(Keys(strip) + lane);
          }
        }
      }
    });
  }

  void Pack(size_t first_chunk, size_t chunks) {
    const Backend& backend = machine_.backend;
    const double time = double(chunks * Chunk(n_, 0).pairs) * backend.pack_time;
    machine_.threads.ForEach(count_, time, [&](size_t strip) {
      for (size_t k = 0; k < chunks; ++k) {
        const Chunk chunk(n_, first_chunk + k);
        tied_[strip * chunks_ + k] =
            backend.pack(Keys(strip), n_, chunk.first, chunk.pairs, Bits(strip, k),
                         &untied_[strip * lanes_]);
      }
    });
  }

  [[nodiscard]] PairBits Bits(size_t strip, size_t k) const {
    uint32_t* rising = &bits_[(strip * chunks_ + k) * 2 * plane_];
    return {rising, rising + plane_};
  }

  [[nodiscard]] bool Tied(size_t strip, size_t k) const {
    return tied_[strip * chunks_ + k];
  }

  // For when every chunk has been packed.
  void Summarize(const Formula& formula) {
    for (size_t row = 0; row < side_.samples.rows; ++row) {
      summaries_.push_back(formula.Summarize(untied_[row], side_.has_nan[row]));
    }
  }

  [[nodiscard]] const Summary* summaries() const { return summaries_.data(); }

 private:
  [[nodiscard]] int32_t* Keys(size_t strip) const {
    return &keys_[strip * n_ * lanes_];
  }

  Machine machine_;
  CountSide side_;
  size_t n_;
  size_t lanes_;
  size_t count_;
  size_t chunks_;
  size_t plane_;
  Buffer<int32_t> keys_;
  Buffer<uint32_t> bits_;
  Buffer<bool> tied_;
  std::vector<int32_t> untied_;
  std::vector<Summary> summaries_;
};

// The counts of a square tile of a Gram, over the chunks of one round.
class Tile {
 public:
  static constexpr size_t kMaxSide = 64;

  Tile(const CountJob& job, size_t side, size_t top, size_t left)
      : job_(job),
        top_(top),
        left_(left),
        rows_(std::min(side, job.m - top)),
        columns_(std::min(side, job.p - left)),
        diagonal_(job.symmetric && top == left) {}

  void Count(const Backend& backend, const Strips& x, const Strips& y,
             size_t first_chunk, size_t chunks) {
    const size_t lanes = backend.lanes;
    const Formula formula = job_.formula;
    for (size_t row = 0; row < rows_; row += lanes) {
      for (size_t column = diagonal_ ? row : 0; column < columns_; column += lanes) {
        const size_t x_strip = (top_ + row) / lanes;
        const size_t y_strip = (left_ + column) / lanes;
        const size_t rows = std::min(lanes, rows_ - row);
        alignas(kMaxVectorBytes) int32_t discordant[kMaxLanes * kMaxLanes];
        alignas(kMaxVectorBytes) int32_t untied[kMaxLanes * kMaxLanes];
        std::fill_n(discordant, rows * lanes, 0);
        std::fill_n(untied, rows * lanes, 0);
        int32_t never_tied = 0;
        for (size_t k = 0; k < chunks; ++k) {
          const Chunk chunk(job_.n(), first_chunk + k);
          const bool tied = x.Tied(x_strip, k) || y.Tied(y_strip, k);
          backend.compare_all(x.Bits(x_strip, k), rows, y.Bits(y_strip, k),
                              chunk.words(), tied, discordant, untied);
          if (!tied) never_tied += int32_t(chunk.pairs);
        }
        for (size_t i = 0; i < rows; ++i) {
          // Every vector has a multiple of four lanes, which the compiler cannot know.
          for (size_t j = 0; j < lanes; j += 4) {
            for (size_t k = 0; k < 4; ++k) {
              const size_t at = i * lanes + j + k;
              counts_[row + i][column + j + k] =
                  formula.Combine(untied[at] + never_tied, discordant[at]);
            }
          }
        }
      }
    }
  }

  // Between rounds, the counts wait in the tile's own part of the Gram.
  void Keep() const {
    for (size_t i = 0; i < rows_; ++i) {
      std::memcpy(At(i, First(i)), &counts_[i][First(i)],
                  (columns_ - First(i)) * sizeof(int32_t));
    }
  }

  void AddEarlierRounds() {
    for (size_t i = 0; i < rows_; ++i) {
      const auto* kept = reinterpret_cast<const int32_t*>(At(i, First(i)));
      for (size_t j = First(i); j < columns_; ++j) counts_[i][j] += kept[j - First(i)];
    }
  }

  void Finish(const Summary* x, const Summary* y) const {
    for (size_t i = 0; i < rows_; ++i) {
      const size_t j = First(i);
      job_.formula.Write(x[top_ + i], y + left_ + j, &counts_[i][j], columns_ - j,
                         At(i, j));
    }
    if (job_.symmetric)
      job_.formula.bytes() == 4 ? Mirror<uint32_t>() : Mirror<uint64_t>();
  }

 private:
  // The first column of row i that is not below the diagonal of a symmetric Gram.
  [[nodiscard]] size_t First(size_t i) const { return diagonal_ ? i : 0; }

  [[nodiscard]] char* At(size_t i, size_t j) const {
    return job_.At((top_ + i) * job_.p + left_ + j);
  }

  template <class Bits>
  void Mirror() const {
    const size_t p = job_.p;
    const auto* upper = reinterpret_cast<const Bits*>(At(0, 0));
    auto* lower = reinterpret_cast<Bits*>(job_.At(left_ * p + top_));
    for (size_t j = 0; j < columns_; ++j) {
      const size_t rows = diagonal_ ? j : rows_;
#pragma GCC unroll 8
      for (size_t i = 0; i < rows; ++i) lower[j * p + i] = upper[i * p + j];
    }
  }

  const CountJob& job_;
  size_t top_;
  size_t left_;
  size_t rows_;
  size_t columns_;
  bool diagonal_;
  int32_t counts_[kMaxSide][kMaxSide];
};

}  // namespace

void CountByBits(Machine machine, const CountJob& job) {
  const Backend& backend = machine.backend;
  const size_t chunks = CeilDiv(NumPairs(job.n()), kChunkPairs);
  const size_t samples = job.symmetric ? job.m : job.m + job.p;
  const size_t per_round = std::min(
      chunks, std::max(kRoundBytes / (samples * kChunkPairs / 4), kFewestChunks));
  Strips x(machine, job.x, per_round);
  std::optional<Strips> other;
  if (!job.symmetric) other.emplace(machine, job.y, per_round);
  const Strips& y = other ? *other : x;

  // Large tiles write whole cache lines, and small ones share evenly among threads.
  const bool large =
      job.m * job.p >= machine.threads.size() * 32 * Tile::kMaxSide * Tile::kMaxSide;
  const size_t side = large ? Tile::kMaxSide : kMaxLanes;
  const size_t across = CeilDiv(job.p, side);
  const size_t vectors = std::min(side, job.m) * side / backend.lanes;
  const double time = double(vectors * (per_round * Chunk(job.n(), 0).words() + 8)) *
                      backend.compare_time;

  for (size_t first = 0; first < chunks; first += per_round) {
    const size_t count = std::min(per_round, chunks - first);
    x.Pack(first, count);
    if (other) other->Pack(first, count);
    const bool last = first + count == chunks;
    if (last) x.Summarize(job.formula);
    if (last && other) other->Summarize(job.formula);
    machine.threads.ForEach(CeilDiv(job.m, side) * across, time, [&](size_t number) {
      const size_t top = number / across * side;
      const size_t left = number % across * side;
      if (job.symmetric && left < top) return;
      Tile tile(job, side, top, left);
      tile.Count(backend, x, y, first, count);
      if (first > 0) tile.AddEarlierRounds();
      if (last) {
        tile.Finish(x.summaries(), y.summaries());
      } else {
        tile.Keep();
      }
    });
  }
}

}  // namespace jaxperm
