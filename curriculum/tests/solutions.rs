//! Every solution under its checks. With `CUTE_DEVICE=cuda`, the kernels also run on that GPU.

#![expect(unreachable_pub, reason = "an exercise marks as public what its checks call")]

#[path = "../checks/week14/activations.rs"]
mod activations;
#[path = "../checks/week18/adam.rs"]
mod adam;
#[path = "../checks/week17/aligned_copy.rs"]
mod aligned_copy;
#[path = "../checks/week09/argmax.rs"]
mod argmax;
#[path = "../checks/week08/async_copy.rs"]
mod async_copy;
#[path = "../checks/week09/atomic_product.rs"]
mod atomic_product;
#[path = "../checks/week21/attention.rs"]
mod attention;
#[path = "../checks/week13/banks.rs"]
mod banks;
#[path = "../checks/week15/barrier_ring.rs"]
mod barrier_ring;
#[path = "../checks/week14/bias_epilogue.rs"]
mod bias_epilogue;
#[path = "../checks/week19/block_scaled.rs"]
mod block_scaled;
#[path = "../checks/week09/block_sum.rs"]
mod block_sum;
#[path = "../checks/week05/brighten.rs"]
mod brighten;
#[path = "../checks/week04/c_matmul.rs"]
mod c_matmul;
#[path = "../checks/week24/capstone.rs"]
mod capstone;
#[path = "../checks/week22/captured_step.rs"]
mod captured_step;
#[path = "../checks/week23/cnn.rs"]
mod cnn;
#[path = "../checks/week23/column_parallel.rs"]
mod column_parallel;
#[path = "../checks/week06/complement.rs"]
mod complement;
#[path = "../checks/week06/compose.rs"]
mod compose;
#[path = "../checks/week20/confidence.rs"]
mod confidence;
#[path = "../checks/week04/critical_path.rs"]
mod critical_path;
#[path = "../checks/week18/cross_entropy.rs"]
mod cross_entropy;
#[path = "../checks/week19/custom_epilogue.rs"]
mod custom_epilogue;
#[path = "../checks/week23/dense_backward.rs"]
mod dense_backward;
#[path = "../checks/week07/divide.rs"]
mod divide;
#[path = "../checks/week16/double_buffer.rs"]
mod double_buffer;
#[path = "../checks/week18/embedding.rs"]
mod embedding;
#[path = "../checks/week20/fair_benchmark.rs"]
mod fair_benchmark;
#[path = "../checks/week11/fragments.rs"]
mod fragments;
#[path = "../checks/week02/free_list.rs"]
mod free_list;
#[path = "../checks/week12/gemm.rs"]
mod gemm;
#[path = "../checks/week23/gradient_buckets.rs"]
mod gradient_buckets;
#[path = "../checks/week09/histogram.rs"]
mod histogram;
#[path = "../checks/week23/im2col.rs"]
mod im2col;
#[path = "../checks/week19/int4_weights.rs"]
mod int4_weights;
#[path = "../checks/week19/int8_gemm.rs"]
mod int8_gemm;
#[path = "../checks/week21/kv_cache.rs"]
mod kv_cache;
#[path = "../checks/week18/layer_norm.rs"]
mod layer_norm;
#[path = "../checks/week18/layer_norm_backward.rs"]
mod layer_norm_backward;
#[path = "../checks/week11/ldmatrix_mma.rs"]
mod ldmatrix_mma;
#[path = "../checks/week23/loss_scaling.rs"]
mod loss_scaling;
#[path = "../checks/week17/merge_modes.rs"]
mod merge_modes;
#[path = "../checks/week16/multistage.rs"]
mod multistage;
#[path = "../checks/week05/naive_matmul.rs"]
mod naive_matmul;
#[path = "../checks/week03/nested.rs"]
mod nested;
#[path = "../checks/week22/occupancy.rs"]
mod occupancy;
#[path = "../checks/week11/one_mma.rs"]
mod one_mma;
#[path = "../checks/week15/one_wgmma.rs"]
mod one_wgmma;
#[path = "../checks/week21/online_softmax.rs"]
mod online_softmax;
#[path = "../checks/week01/patterns.rs"]
mod patterns;
#[path = "../checks/week16/persistent.rs"]
mod persistent;
#[path = "../checks/week06/pictures.rs"]
mod pictures;
#[path = "../checks/week10/predicated.rs"]
mod predicated;
#[path = "../checks/week12/predict.rs"]
mod predict;
#[path = "../checks/week02/reconvergence.rs"]
mod reconvergence;
#[path = "../checks/week10/repair_deadlock.rs"]
mod repair_deadlock;
#[path = "../checks/week10/repair_nan.rs"]
mod repair_nan;
#[path = "../checks/week10/repair_overrun.rs"]
mod repair_overrun;
#[path = "../checks/week10/repair_race.rs"]
mod repair_race;
#[path = "../checks/week02/ring.rs"]
mod ring;
#[path = "../checks/week23/ring_all_reduce.rs"]
mod ring_all_reduce;
#[path = "../checks/week20/roofline.rs"]
mod roofline;
#[path = "../checks/week20/roofline_plot.rs"]
mod roofline_plot;
#[path = "../checks/week21/running_variance.rs"]
mod running_variance;
#[path = "../checks/week03/scan.rs"]
mod scan;
#[path = "../checks/week08/sectors.rs"]
mod sectors;
#[path = "../checks/week03/sorting.rs"]
mod sorting;
#[path = "../checks/week15/specialised_gemm.rs"]
mod specialised_gemm;
#[path = "../checks/week01/speedup.rs"]
mod speedup;
#[path = "../checks/week22/split_k.rs"]
mod split_k;
#[path = "../checks/week14/staged_store.rs"]
mod staged_store;
#[path = "../checks/week20/stalls.rs"]
mod stalls;
#[path = "../checks/week17/static_size.rs"]
mod static_size;
#[path = "../checks/week20/summation.rs"]
mod summation;
#[path = "../checks/week13/swizzle.rs"]
mod swizzle;
#[path = "../checks/week04/task_order.rs"]
mod task_order;
#[path = "../checks/week19/tcgen05_tile.rs"]
mod tcgen05_tile;
#[path = "../checks/week07/tile_add.rs"]
mod tile_add;
#[path = "../checks/week19/tile_scheduler.rs"]
mod tile_scheduler;
#[path = "../checks/week08/tiled_copy.rs"]
mod tiled_copy;
#[path = "../checks/week07/tiled_matmul.rs"]
mod tiled_matmul;
#[path = "../checks/week10/tma_copy.rs"]
mod tma_copy;
#[path = "../checks/week23/train_step.rs"]
mod train_step;
#[path = "../checks/week13/transpose.rs"]
mod transpose;
#[path = "../checks/week01/tree_sum.rs"]
mod tree_sum;
#[path = "../checks/week05/vector_add.rs"]
mod vector_add;
#[path = "../checks/week12/warp_tiles.rs"]
mod warp_tiles;
