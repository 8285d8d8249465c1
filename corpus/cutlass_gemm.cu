// Library code: a CUTLASS GEMM. On Hopper and on Blackwell with tensor memory it is warp-specialised, with TMA and
// clusters. Elsewhere it has `mma` and, where there is one, `cp.async`.
// cubin cutlass_gemm: -lineinfo -DNDEBUG --expt-relaxed-constexpr

#include <cutlass/cutlass.h>
#include <cutlass/device_kernel.h>

#if ARCHITECTURE == 90 || ARCHITECTURE / 10 == 10
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#if ARCHITECTURE == 90
using Generation = cutlass::arch::Sm90;
using EpilogueSchedule = cutlass::epilogue::TmaWarpSpecializedCooperative;
using Schedule = cutlass::gemm::KernelTmaWarpSpecializedCooperative;
#else
using Generation = cutlass::arch::Sm100;
using EpilogueSchedule = cutlass::epilogue::collective::EpilogueScheduleAuto;
using Schedule = cutlass::gemm::collective::KernelScheduleAuto;
#endif

using Half = cutlass::half_t;
using Rows = cutlass::layout::RowMajor;
using Columns = cutlass::layout::ColumnMajor;
using Tile = cute::Shape<cute::_128, cute::_256, cute::_64>;
using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Generation, cutlass::arch::OpClassTensorOp, Tile, Cluster,
    cutlass::epilogue::collective::EpilogueTileAuto, float, float, Half, Rows, 8, Half, Rows, 8,
    EpilogueSchedule>::CollectiveOp;

using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    Generation, cutlass::arch::OpClassTensorOp, Half, Rows, 8, Half, Columns, 8, float, Tile,
    Cluster, cutlass::gemm::collective::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>,
    Schedule>::CollectiveOp;

using Gemm = cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop, Epilogue>;

const void* instantiate() { return reinterpret_cast<const void*>(cutlass::device_kernel<Gemm>); }
#else
#include <cutlass/gemm/device/gemm.h>

using Half = cutlass::half_t;
using Rows = cutlass::layout::RowMajor;
using Generation = std::conditional_t<ARCHITECTURE == 75, cutlass::arch::Sm75, cutlass::arch::Sm80>;
using Gemm = cutlass::gemm::device::Gemm<Half, Rows, Half, cutlass::layout::ColumnMajor, Half, Rows, float,
                                         cutlass::arch::OpClassTensorOp, Generation>;

const void* instantiate() { return reinterpret_cast<const void*>(cutlass::Kernel<Gemm::GemmKernel>); }
#endif
