//! Distributed shared memory, and the lifetime of the blocks that share it.

use cute_vgpu::{FaultKind, LaunchConfig};

use crate::support::{edited, fault, line, run};

fn pairs() -> LaunchConfig {
    line(4, 64).cluster([2, 1, 1])
}

const SWAP: &str = "
    st.shared.u32 [mine], i;
    barrier.cluster.arrive.release; barrier.cluster.wait.acquire;
    xor.b32 r0, %cluster_ctarank, 1; mapa.shared::cluster.u32 r1, mine, r0; ld.shared::cluster.u32 r2, [r1]; st.global.u32 [my_out], r2;
    barrier.cluster.arrive.relaxed; barrier.cluster.wait;";

#[test]
fn blocks_read_each_others_shared_memory() {
    assert_eq!(run(SWAP, pairs(), 256), (0..256).map(|i| i ^ 64).collect::<Vec<_>>());
}

#[test]
fn a_peer_must_have_started_have_released_its_data_and_still_be_there() {
    fault(
        &edited(SWAP, "barrier.cluster.arrive.release; barrier.cluster.wait.acquire;", ""),
        pairs(),
        FaultKind::Race,
    );
    fault(&edited(SWAP, "arrive.release", "arrive.relaxed"), pairs(), FaultKind::Race);
    let early_exit = fault(
        &edited(SWAP, "barrier.cluster.arrive.relaxed; barrier.cluster.wait;", ""),
        pairs(),
        FaultKind::Race,
    );
    assert!(early_exit.summary.contains("may exit before a peer"), "{early_exit}");
}

#[test]
fn a_rank_outside_the_cluster_is_out_of_bounds() {
    fault(&edited(SWAP, "%cluster_ctarank, 1", "%cluster_ctarank, 2"), pairs(), FaultKind::OutOfBounds);
}

#[test]
fn asynchronous_stores_and_bulk_copies_reach_a_peer() {
    let body = |send: &str| {
        format!(
            ".shared .b64 landed; mov.u32 r3, landed;
            @first mbarrier.init.shared.b64 [landed], 1; st.shared.u32 [mine+256], i; fence.proxy.async;
            barrier.cluster.arrive; barrier.cluster.wait;
            @first mbarrier.arrive.expect_tx.shared.b64 _, [landed], 256;
            xor.b32 r0, %cluster_ctarank, 1; mapa.shared::cluster.u32 r1, mine, r0; mapa.shared::cluster.u32 r3, r3, r0;
            {send}
            wait: mbarrier.try_wait.parity.shared.b64 p0, [landed], 0; @!p0 bra wait;
            ld.shared.u32 r2, [mine]; st.global.u32 [my_out], r2;
            barrier.cluster.arrive; barrier.cluster.wait;"
        )
    };
    for send in [
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [r1], i, [r3];",
        "@first cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [r1], [smem+256], 256, [r3];",
    ] {
        assert_eq!(run(&body(send), pairs(), 256), (0..256).map(|i| i ^ 64).collect::<Vec<_>>());
        fault(&edited(&body(send), "@!p0 bra wait;", ""), pairs(), FaultKind::Race);
    }
}
