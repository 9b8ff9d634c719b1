//! `tcgen05`'s protocol. Its layouts are checked against Triton's kernels, in `cute-runtime`.

use cute_vgpu::{Checks, Error, FaultKind, LaunchConfig, Options, Target};

use crate::support::{Rig, edited, fault_on, line, passed, run_on};

const ALLOCATE: &str = "@p0 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [slot], 32;";
const STORE: &str =
    "tcgen05.st.sync.aligned.32x32b.x16.b32 [r1], {r3,r3,r3,r3,r3,r3,r3,r3,r3,r3,r3,r3,r3,r3,r3,r3};";
const BEFORE: &str = "tcgen05.fence::before_thread_sync;";
const AFTER: &str = "tcgen05.fence::after_thread_sync;";
const WAIT: &str = "poll: mbarrier.try_wait.parity.shared.b64 p1, [done], 0; @!p1 bra poll;";
const FREE: &str = "@p0 tcgen05.dealloc.cta_group::1.sync.aligned.b32 r0, 32;";

/// Each row of sums starts as its thread's index, and gains 16 products of ones. Each thread writes one out.
fn product() -> String {
    format!(
        ".shared .b32 slot; .shared .b64 done; setp.lt.u32 p0, t, 32;
        {ALLOCATE} @first mbarrier.init.shared.b64 [done], 1;
        mov.b32 r2, 0x3c003c00; mad.lo.u32 r4, t, 32, base;
        st.shared.v4.b32 [r4], {{r2,r2,r2,r2}}; st.shared.v4.b32 [r4+16], {{r2,r2,r2,r2}}; fence.proxy.async;
        bar.sync 0; ld.shared.u32 r0, [slot]; and.b32 r1, t, 96; mad.lo.u32 r1, r1, 65536, r0; cvt.rn.f32.u32 r3, i;
        {STORE} tcgen05.wait::st.sync.aligned; {BEFORE}
        bar.sync 1; {AFTER}
        bfe.u32 r5, base, 4, 14; cvt.u64.u32 d0, r5; or.b64 d0, d0, 0x0000401000080000; setp.eq.u32 p2, t, 0;
        @p2 tcgen05.mma.cta_group::1.kind::f16 [r0], d0, d0, 0x08040010, 1;
        @p2 tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [done];
        {WAIT} {AFTER}
        tcgen05.ld.sync.aligned.32x32b.x1.b32 {{r6}}, [r1+15]; tcgen05.wait::ld.sync.aligned;
        cvt.rzi.u32.f32 r6, r6; st.global.u32 [my_out], r6;
        bar.sync 2; {FREE}"
    )
}

/// The same for a pair, whose first block multiplies for both.
fn paired_product() -> String {
    let cluster_sync = "barrier.cluster.arrive; barrier.cluster.wait;";
    [
        ("bar.sync 1;", cluster_sync),
        ("bar.sync 2;", cluster_sync),
        ("p2, t, 0", "p2, i, 0"),
        ("0x08040010", "0x10040010"),
        ("shared::cluster.b64 [done]", "shared::cluster.multicast::cluster.b64 [done], 3"),
    ]
    .into_iter()
    .fold(product().replace("cta_group::1", "cta_group::2"), |text, (old, new)| edited(&text, old, new))
}

fn pair() -> LaunchConfig {
    line(2, 128).cluster([2, 1, 1])
}

#[track_caller]
fn assert_reported(body: &str, config: LaunchConfig, kind: FaultKind, words: &str) {
    let fault = fault_on(Target::Sm100a, body, config, kind).to_string();
    assert!(fault.contains(words), "{fault}");
}

#[test]
fn one_block_and_a_pair_multiply() {
    assert_eq!(run_on(Target::Sm100a, &product(), line(1, 128), 128), (16..144).collect::<Vec<_>>());
    assert_eq!(run_on(Target::Sm103a, &paired_product(), pair(), 256), (16..272).collect::<Vec<_>>());
}

#[test]
fn old_sums_can_be_scaled_dropped_or_kept() {
    let with =
        |operands| run_on(Target::Sm100a, &edited(&product(), "0x08040010, 1", operands), line(1, 128), 128);
    assert_eq!(with("0x08040010, 1, 2"), (0..128).map(|row| row / 4 + 16).collect::<Vec<_>>());
    assert_eq!(with("0x08040010, 0"), [16; 128]);
    let kept = |row| if row == 33 { row } else { row + 16 };
    assert_eq!(with("0x08040010, {0, 2, 0, 0}, 1"), (0..128).map(kept).collect::<Vec<_>>());
}

#[test]
fn each_mistake_is_reported_with_its_kind() {
    use FaultKind::*;
    let (commit, unwaited) = ("@p2 tcgen05.commit", "tcgen05.wait::ld.sync.aligned;");
    let cases = [
        (WAIT, "bar.sync 3;", Race, "tcgen05.commit"),
        (commit, "@p2 mbarrier.arrive.shared.b64 _, [done]; @p3 tcgen05.commit", Race, "tcgen05.commit"),
        ("tcgen05.wait::st.sync.aligned;", "", Race, "tcgen05.wait::st"),
        (unwaited, "", Race, "tcgen05.wait::ld"),
        ("bar.sync 2;", "", Race, "frees it"),
        (WAIT, "st.shared.u32 [mine], 0;", Race, "shared memory"),
        (BEFORE, "", MissingFence, "before_thread_sync"),
        (AFTER, "", MissingFence, "after_thread_sync"),
        ("fence.proxy.async;", "", MissingFence, "fence.proxy.async"),
        (STORE, "", Uninitialised, "tensor memory"),
        ("and.b32 r1, t, 96", "mov.b32 r1, 0", IllegalInstruction, "reaches only lanes"),
        ("[r1+15]", "[r1+32]", OutOfBounds, "column 32 of tensor memory"),
        (FREE, "", Leak, "32 columns"),
        ("r0, 32;", "r0, 64;", IllegalInstruction, "no allocation of 64 columns"),
        ("[slot], 32", "[slot], 48", IllegalInstruction, "not a power of two"),
        ("0x08040010", "0x06040010", IllegalInstruction, "an M of 96"),
        ("0x08040010", "0x08040050", IllegalInstruction, "reserved bits 0x40"),
        ("0x0000401000080000", "0x0000001000080000", IllegalInstruction, "bit 46"),
    ];
    let sound = product().replace("setp.lt.u32 p0", "mov.pred p3, 0; setp.lt.u32 p0");
    for (old, new, kind, words) in cases {
        let mistaken = edited(&sound, old, new);
        let is_fault = |seed| match Rig::new(Options::new(Target::Sm100a).checks(Checks::Strict).seed(seed))
            .launch(&mistaken, line(1, 128))
        {
            Err(Error::Fault(fault)) => Some(fault),
            _ => None,
        };
        let faults: Vec<_> = (0..4).map(is_fault).collect();
        let is_expected = |fault: &cute_vgpu::Fault| fault.kind == kind && fault.to_string().contains(words);
        assert!(faults.iter().all(Option::is_some), "nothing is reported with `{new}` for `{old}`");
        assert!(
            faults.iter().flatten().any(|fault| is_expected(fault)),
            "`{new}` for `{old}`: {}",
            faults[0].as_ref().unwrap()
        );
    }
}

#[test]
fn allocations_obey_their_rules() {
    let allocating = |first: &str| edited(&product(), ALLOCATE, &format!("{first} {ALLOCATE}"));
    let whole = ALLOCATE.replace("], 32", "], 512");
    assert_reported(&allocating(&whole), line(1, 128), FaultKind::Deadlock, "512 of the 512 are allocated");
    let relinquished = allocating("@p0 tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;");
    assert_reported(&relinquished, line(1, 128), FaultKind::IllegalInstruction, "relinquished its permit");
    let growing = edited(&product(), ALLOCATE, &format!("{ALLOCATE} {whole}"));
    assert_reported(&growing, line(1, 128), FaultKind::IllegalInstruction, "follows a smaller one");
}

#[test]
fn missing_fences_are_only_warnings_outside_strict_mode() {
    let rig = Rig::new(Options::new(Target::Sm100a));
    let report = passed(rig.launch(&product().replace(BEFORE, "").replace(AFTER, ""), line(1, 128)));
    assert_eq!(
        report.warnings.iter().map(|warning| warning.kind).collect::<Vec<_>>(),
        [FaultKind::MissingFence; 2]
    );
    assert_eq!(rig.results(2), [16, 17]);
}

#[test]
fn a_pair_must_be_one_and_act_as_one() {
    assert_reported(
        &paired_product(),
        line(1, 128),
        FaultKind::IllegalInstruction,
        "an even number of blocks",
    );
    let alone = format!(".shared .b32 slot; setp.lt.u32 p0, i, 32; {}", ALLOCATE.replace("::1", "::2"));
    assert_reported(&alone, pair(), FaultKind::Deadlock, "the other block of its pair");
    let mixed = edited(&paired_product(), "mma.cta_group::2", "mma.cta_group::1");
    let refusal = Rig::new(Options::new(Target::Sm100a)).launch(&mixed, pair()).unwrap_err();
    assert!(refusal.to_string().contains("another `.cta_group`"), "{refusal}");
}

#[test]
fn other_targets_refuse_it() {
    let refusal = |target, body: &str| {
        Rig::new(Options::new(target)).launch(body, line(1, 128)).unwrap_err().to_string()
    };
    for target in [Target::Sm90a, Target::Sm120a] {
        assert!(refusal(target, &product()).contains("needs sm_100a or another of its family"));
    }
    assert!(refusal(Target::Sm103a, &edited(&product(), "kind::f16", "kind::i8")).contains("needs sm_100a,"));
}
