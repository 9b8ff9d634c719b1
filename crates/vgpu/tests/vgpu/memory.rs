//! The state spaces, their bounds and alignment, and unwritten memory.

use cute_vgpu::{Checks, FaultKind, Space, Target};

use crate::support::{Rig, WORDS, fault, fault_of, line, module, passed, run, strict};

#[test]
fn generic_addresses_reach_every_space() {
    let variables = ".const .u32 table[3] = {10, 20, 30}; .global .u64 pointer = generic(table) + 8;";
    let body = "
        .local .u32 own;
        cvta.local.u64 d0, own; st.u32 [d0], 1; ld.local.u32 r0, [own];
        cvta.shared.u64 d1, smem; st.u32 [d1], 2; ld.shared.u32 r1, [smem];
        ld.global.u64 d2, [pointer]; ld.u32 r2, [d2];
        cvta.param.u64 d3, in_param; ld.u64 d3, [d3]; ld.u32 r3, [d3+16];
        isspacep.shared p0, d1; isspacep.global p1, d1; @p0 add.u32 r1, r1, 100; @p1 trap;
        st.global.v4.u32 [out], {r0, r1, r2, r3};";
    let rig = Rig::new(strict());
    passed(rig.launch_module(rig.stream, &module(Target::Sm90a, variables, body), line(1, 1)));
    assert_eq!(rig.results(4), [1, 102, 30, 4]);
}

#[test]
fn narrow_loads_extend_by_their_type() {
    let body = "
        st.shared.u32 [smem], 0x8081f2f3; ld.shared.s8 r0, [smem+1]; ld.shared.u16 r1, [smem+2]; ld.shared.s32 d0, [smem];
        st.global.v2.u32 [out], {r0, r1}; st.global.u64 [out+8], d0;";
    assert_eq!(run(body, line(1, 1), 4), [0xffff_fff2, 0x8081, 0x8081_f2f3, u32::MAX]);
}

#[test]
fn atomics_apply_lane_by_lane() {
    let body = "
        atom.global.add.u32 r0, [out], t; red.global.max.s32 [out+4], t; atom.global.inc.u32 r0, [out+8], 9;
        red.global.add.f32 [out+12], 0.5; red.global.add.noftz.f16x2 [out+16], 0x3c004000; red.global.xor.b32 [out+20], 1;";
    assert_eq!(run(body, line(3, 11), 6), [165, 10, 3, 16.5f32.to_bits(), 0x5020_5420, 1]);
}

#[test]
fn an_overrun_names_its_buffer_and_changes_nothing() {
    let rig = Rig::new(strict());
    let fault = fault_of(rig.launch("st.global.u32 [my_out+4], 1;", line(WORDS as u32 / 64, 64)));
    let location = fault.location.unwrap();
    assert_eq!(
        (fault.kind, location.buffer.as_deref(), location.offset),
        (FaultKind::OutOfBounds, Some("out"), 4 * WORDS as i64)
    );
    assert_eq!(rig.results(WORDS), [0; WORDS]);
}

#[test]
fn each_space_has_bounds_and_alignment() {
    for (body, kind, space) in [
        ("ld.global.u32 r0, [in-4];", FaultKind::OutOfBounds, Space::Global),
        ("ld.u32 r0, [0];", FaultKind::OutOfBounds, Space::Global),
        (
            ".shared .u32 next; st.shared.u32 [next], 0; st.shared.u32 [smem+16384], 0;",
            FaultKind::OutOfBounds,
            Space::Shared,
        ),
        ("ld.shared.u32 r0, [0];", FaultKind::OutOfBounds, Space::Shared),
        (".local .u32 own; st.local.u32 [own+4], 0;", FaultKind::OutOfBounds, Space::Local),
        ("ld.param.u32 r0, [out_param+8];", FaultKind::OutOfBounds, Space::Parameter),
        ("ld.global.v4.u32 {r0, r1, r2, r3}, [in+8];", FaultKind::Misaligned, Space::Global),
        ("st.shared.u16 [smem+1], 0;", FaultKind::Misaligned, Space::Shared),
        ("st.shared.u16 [smem], 0; ld.shared.u32 r0, [smem];", FaultKind::Uninitialised, Space::Shared),
        (".local .u32 own; ld.local.u32 r0, [own];", FaultKind::Uninitialised, Space::Local),
    ] {
        assert_eq!(fault(body, line(1, 1), kind).location.unwrap().space, space, "{body}");
    }
}

#[test]
fn bounds_are_checked_even_without_checks() {
    let outcome = Rig::new(strict().checks(Checks::Off)).launch("ld.global.u32 r0, [in-4];", line(1, 1));
    assert_eq!(fault_of(outcome).kind, FaultKind::OutOfBounds);
}

#[test]
fn unwritten_global_memory_is_tracked_through_kernels_and_copies() {
    let mut rig = Rig::new(strict());
    rig.output = rig.device.allocate("half written", 256).unwrap();
    passed(rig.launch("st.global.u32 [my_out], t;", line(1, 32)));
    rig.device.copy(rig.stream, rig.input, rig.output, 256).unwrap();
    passed(rig.launch("ld.global.u32 r0, [my_in];", line(2, 16)));
    let fault = fault_of(rig.launch("ld.global.u32 r0, [my_in];", line(2, 17)));
    assert_eq!((fault.kind, fault.location.unwrap().offset), (FaultKind::Uninitialised, 128));
}

#[test]
fn freed_memory_and_another_devices_are_out_of_bounds() {
    let mut rig = Rig::new(strict());
    rig.device.free(rig.stream, rig.input).unwrap();
    let fault = fault_of(rig.launch("ld.global.u32 r0, [in];", line(1, 1)));
    assert_eq!(fault.location.unwrap().buffer.as_deref(), Some("in (freed)"));

    rig.input = Rig::new(strict()).input;
    assert_eq!(fault_of(rig.launch("ld.global.u32 r0, [in];", line(1, 1))).kind, FaultKind::OutOfBounds);
}

#[test]
fn a_buffer_can_pass_4_gib() {
    let mut rig = Rig::new(strict());
    let base = rig.device.allocate("large", 5 << 30).unwrap();
    rig.output = base + (5 << 30) - 128;
    passed(rig.launch("st.global.u32 [my_out], t;", line(1, 32)));
    assert_eq!(rig.results(32), (0..32).collect::<Vec<_>>());
}
