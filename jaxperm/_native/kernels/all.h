// Gathers every kernel for one instruction set.
#pragma once

#include "kernels/bits.h"
#include "kernels/contrast.h"
#include "kernels/merges.h"
#include "kernels/paired.h"
#include "kernels/sort.h"
#include "kernels/splits.h"
#include "kernels/sweeps.h"
#include "kernels/tree.h"

namespace jaxperm {
namespace {

template <class Isa>
constexpr Backend MakeBackend(const char* name, double pack_time, double compare_time,
                              double split_time, double merge_time) {
  return {name,
          Isa::kLanes,
          pack_time,
          compare_time,
          split_time,
          merge_time,
          {ReadKeys<uint32_t>, BoundKeys<uint32_t>, Sort<Isa, uint32_t>},
          {ReadKeys<uint64_t>, BoundKeys<uint64_t>, Sort<Isa, uint64_t>},
          Pack<Isa>,
          CompareAll<Isa>,
          ComparePaired<Isa>,
          SplitTotal<Isa>,
          JointTies,
          Merges<Isa>::Count,
          DominanceSum<Isa>,
          DominanceGradient<Isa>,
          Contrast<Isa>,
          kSmoothKernels<Isa, float>,
          kSmoothKernels<Isa, double>};
}

}  // namespace
}  // namespace jaxperm
