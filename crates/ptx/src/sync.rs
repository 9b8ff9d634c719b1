//! Barriers and fences.

use crate::error::invalid;
use crate::ir::{Class, args};
use crate::thread::{ALL_LANES, require_threads};
use crate::trace::{self, Feature, emit, locate, register};
use crate::{Int, Pred, WARP};

/// Waits for every lane of the warp, and orders their memory accesses.
#[doc(alias = "__syncwarp")]
#[track_caller]
pub fn sync_warp() {
    locate();
    emit("bar.warp.sync", args![ALL_LANES]);
}

/// Waits for every thread of the block, and orders their memory accesses.
#[doc(alias = "__syncthreads")]
#[track_caller]
pub fn sync_block() {
    locate();
    emit("bar.sync", args![0]);
}

/// Waits until `threads` threads, in whole warps, have reached the named barrier `id`: 1 to 15.
#[doc(alias = "NamedBarrier", alias = "bar.sync")]
#[track_caller]
pub fn named_barrier_sync(id: impl Into<Int>, threads: i64) {
    named_barrier("bar.sync", id.into(), threads);
}

/// Counts the warp towards the `threads` of the named barrier `id`, without waiting.
#[doc(alias = "bar.arrive")]
#[track_caller]
pub fn named_barrier_arrive(id: impl Into<Int>, threads: i64) {
    named_barrier("bar.arrive", id.into(), threads);
}

/// As [`named_barrier_sync`], and returns whether `condition` holds in any of the threads.
#[doc(alias = "__syncthreads_or", alias = "bar.red")]
#[track_caller]
pub fn named_barrier_any(id: impl Into<Int>, threads: i64, condition: Pred) -> Pred {
    let (id, any) = (id.into(), register(Class::Pred));
    check_named_barrier(id, threads);
    emit("bar.red.or.pred", args![any, id.b32(), threads, condition]);
    Pred::of(any)
}

#[track_caller]
fn named_barrier(opcode: &str, id: Int, threads: i64) {
    check_named_barrier(id, threads);
    emit(opcode, args![id.b32(), threads]);
}

#[track_caller]
fn check_named_barrier(id: Int, threads: i64) {
    locate();
    let ids = id.range();
    if *ids.start() < 1 || *ids.end() > 15 || threads <= 0 || threads % WARP != 0 {
        trace::fail(invalid!(
            "named barriers are 1 to 15 and count whole warps, not {ids:?} and {threads} threads"
        ));
    }
    require_threads("the named barrier", threads).unwrap_or_else(trace::fail);
}

/// Waits for every thread of the cluster, and orders their memory accesses.
#[doc(alias = "cluster_sync")]
#[track_caller]
pub fn sync_cluster() {
    arrive_in_cluster();
    wait_for_cluster();
}

/// The first half of [`sync_cluster`], which publishes this thread's accesses and does not wait.
#[track_caller]
pub fn arrive_in_cluster() {
    locate();
    Feature::since_hopper("clusters").require();
    emit("barrier.cluster.arrive.aligned", args![]);
}

/// As [`arrive_in_cluster`], and publishes nothing, which spares a fence at the device's scope. It tells the other blocks only that this
/// one has started.
#[doc(alias = "cluster_arrive_relaxed")]
#[track_caller]
pub fn arrive_in_cluster_relaxed() {
    locate();
    Feature::since_hopper("clusters").require();
    emit("barrier.cluster.arrive.relaxed.aligned", args![]);
}

/// As [`arrive_in_cluster`], and publishes only the accesses to this block's shared memory, which is far quicker. It needs a driver for
/// CUDA 12.7.
#[doc(alias = "sync_restrict")]
#[track_caller]
pub fn arrive_in_cluster_with_shared() {
    locate();
    Feature::RESTRICTED_FENCE.require();
    emit("fence.release.sync_restrict::shared::cta.cluster", args![]);
    arrive_in_cluster_relaxed();
}

/// The second half of [`sync_cluster`]: waits until every thread of the cluster has arrived or ended.
#[track_caller]
pub fn wait_for_cluster() {
    locate();
    Feature::since_hopper("clusters").require();
    emit("barrier.cluster.wait.aligned", args![]);
}

/// Orders this thread's ordinary accesses to shared memory before those of TMA and `wgmma`. Each writer fences
/// before the barrier that hands the data over, and each reader before the arrival that lets TMA overwrite it.
#[doc(alias = "tma_store_fence", alias = "fence.proxy.async")]
#[track_caller]
pub fn fence_async_proxy() {
    locate();
    Feature::since_hopper("async proxy").require();
    emit("fence.proxy.async.shared::cta", args![]);
}

/// As [`fence_async_proxy`], for global memory. A thread calls it between acquiring data and letting TMA access that data.
#[doc(alias = "fence.proxy.async.global")]
#[track_caller]
pub fn fence_async_proxy_global() {
    locate();
    Feature::since_hopper("async proxy").require();
    emit("fence.proxy.async.global", args![]);
}

/// Closes the group of this thread's `cp.async` copies that are in no group yet.
#[doc(alias = "cp_async_fence")]
#[track_caller]
pub fn cp_async_commit() {
    locate();
    emit("cp.async.commit_group", args![]);
}

/// Waits until at most the latest `pending` of this thread's `cp.async` groups are unfinished.
#[track_caller]
pub fn cp_async_wait(pending: u32) {
    locate();
    emit("cp.async.wait_group", args![i64::from(pending)]);
}

/// In a dependent launch, waits until the kernels before this one have finished and their writes are
/// visible. In any other launch it does nothing.
#[doc(alias = "cudaGridDependencySynchronize", alias = "PDL")]
#[track_caller]
pub fn wait_for_earlier_kernels() {
    locate();
    Feature::since_hopper("dependent launch").require();
    emit("griddepcontrol.wait", args![]);
}

/// Lets a dependent kernel start once every block has called this or ended. It may then run its set-up, up
/// to its [`wait_for_earlier_kernels`].
#[doc(alias = "cudaTriggerProgrammaticLaunchCompletion")]
#[track_caller]
pub fn let_later_kernels_start() {
    locate();
    Feature::since_hopper("dependent launch").require();
    emit("griddepcontrol.launch_dependents", args![]);
}
