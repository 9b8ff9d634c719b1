//! What each target refuses, and how much of a launch is resident.

use cute_vgpu::{
    Device, ElementType, Error, LaunchConfig, Options, OutOfRangeFill, PtxErrorKind, Swizzle, Target,
    TensorMap,
};

use crate::support::{Rig, edited, line, module, passed, run, strict};

#[test]
fn a_target_refuses_instructions_that_it_lacks() {
    for (target, body) in [
        (Target::Sm80, "wgmma.fence.sync.aligned;"),
        (Target::Sm100a, "wgmma.fence.sync.aligned;"),
        (Target::Sm89, "elect.sync _|p0, -1;"),
        (Target::Sm89, "cp.async.bulk.commit_group;"),
        (Target::Sm86, "cvt.rn.satfinite.e4m3x2.f32 h0, r0, r1;"),
        (Target::Sm80, "stmatrix.sync.aligned.m8n8.x1.shared.b16 [base], {r0};"),
    ] {
        let Err(Error::Ptx(error)) = Device::new(Options::new(target)).load(&module(target, "", body)) else {
            panic!("{body} loads")
        };
        assert_eq!((error.kind, error.line), (PtxErrorKind::WrongTarget, 11), "{error}");
    }
}

#[test]
fn a_device_runs_older_plain_targets_and_only_its_own_specific_one() {
    let loads = |device, ptx| Device::new(Options::new(device)).load(&module(ptx, "", "")).is_ok();
    assert!(loads(Target::Sm120a, Target::Sm80) && loads(Target::Sm89, Target::Sm86));
    assert!(!loads(Target::Sm80, Target::Sm86) && !loads(Target::Sm100a, Target::Sm90a));
    for (name, target) in [
        ("sm_75", Target::Sm80),
        ("sm_87", Target::Sm89),
        ("sm_90", Target::Sm90a),
        ("sm_100f", Target::Sm100a),
    ] {
        assert_eq!(Target::for_ptx(&format!(".version 8.8 .target {name}")), Ok(target));
    }
}

#[test]
fn a_launch_past_a_limit_is_refused_with_the_numbers() {
    for (target, config, reason) in [
        (
            Target::Sm120a,
            line(1, 32).shared_bytes(86016),
            "needs 102400 bytes of shared memory, and sm_120a allows 101376",
        ),
        (Target::Sm80, line(1, 1025), "may have 1 to 1024 threads"),
        (Target::Sm80, line(0, 32), "the grid is [0, 1, 1]"),
        (Target::Sm80, LaunchConfig::new([1, 65536, 1], [1; 3]), "the grid is [1, 65536, 1]"),
        (Target::Sm80, line(2, 32).cluster([2, 1, 1]), "on sm_80 may have 1 to 1 blocks"),
        (Target::Sm90a, line(3, 32).cluster([2, 1, 1]), "not a multiple of the cluster"),
    ] {
        let error = Rig::new(Options::new(target)).launch("", config).unwrap_err();
        assert!(
            matches!(error, Error::InvalidLaunch { .. }) && error.to_string().contains(reason),
            "{error}"
        );
    }
}

#[test]
fn only_an_architecture_specific_module_has_over_48_kib_of_static_shared_memory() {
    let loads = |target| {
        Device::new(strict()).load(&module(target, "", ".shared .b8 more[40000]; mov.u32 r0, more;")).is_ok()
    };
    assert!(loads(Target::Sm90a) && !loads(Target::Sm80));
}

#[test]
fn arguments_must_match_the_parameters() {
    let rig = Rig::new(strict());
    let kernel = passed(rig.device.load(&module(Target::Sm90a, "", ""))).kernel("test").unwrap();
    let refusal = |arguments: &[&[u8]]| {
        rig.device.launch(rig.stream, &kernel, &line(1, 1), arguments).unwrap_err().to_string()
    };
    assert!(refusal(&[&[0; 8]]).ends_with("it takes 2 arguments, and was given 1"));
    assert!(
        refusal(&[&[0; 8], &[0; 4]])
            .ends_with("argument 1 has 4 bytes, and its parameter `out_param` takes 8")
    );
}

#[test]
fn threads_shared_memory_and_the_register_cap_each_bound_occupancy() {
    let device = Device::new(strict().sm_count(10));
    for (directives, config, blocks) in [
        ("", line(1, 512), 4),
        ("", line(1, 32), 13),
        ("", line(1, 32).shared_bytes(60 << 10), 2),
        (".maxnreg 128", line(1, 256), 2),
        (".maxntid 256 .minnctapersm 3", line(1, 256), 3),
    ] {
        let ptx =
            edited(&module(Target::Sm90a, "", ""), "out_param) {", &format!("out_param) {directives} {{"));
        let occupancy =
            passed(device.occupancy(&passed(device.load(&ptx)).kernels()[0], &config.cluster([2, 1, 1])));
        assert_eq!(
            (occupancy.blocks_per_sm, occupancy.resident_clusters),
            (blocks, 5 * blocks),
            "{directives} {config:?}"
        );
    }
}

#[test]
fn coordinates_have_three_dimensions() {
    let body = "
        mov.u32 r0, %ctaid.z; mad.lo.u32 r0, r0, 2, %ctaid.y; mad.lo.u32 r0, r0, 2, %ctaid.x;
        mad.lo.u32 r0, r0, 2, %tid.z; mad.lo.u32 r0, r0, 5, %tid.y; mad.lo.u32 r0, r0, 7, %tid.x;
        mad.lo.u32 r1, %cluster_ctarank, 100, %laneid; mad.wide.u32 d0, r0, 4, out; st.global.u32 [d0], r1;";
    let results = run(body, LaunchConfig::new([2, 2, 3], [7, 5, 2]).cluster([1, 2, 1]), 840);
    assert_eq!(results, (0..840).map(|index| index / 140 % 2 * 100 + index % 70 % 32).collect::<Vec<_>>());
}

#[test]
fn memory_runs_out_and_comes_back() {
    let device = Device::new(strict().memory_bytes(1000));
    let address = passed(device.allocate("a", 600));
    assert_eq!(device.allocate("b", 600), Err(Error::OutOfMemory { requested: 600, available: 400 }));
    passed(device.free(device.create_stream(), address));
    assert_eq!(device.memory_info(), (1000, 1000));
    assert_eq!(device.free(device.create_stream(), address), Err(Error::NotAllocated(address)));
}

#[test]
fn a_tensor_map_follows_the_drivers_rules() {
    let map = |address, stride, sides: [u32; 2]| {
        TensorMap::new(ElementType::U16, address, &[100, 100], &[stride], &sides)
    };
    passed(map(16, 208, [64, 256]).swizzle(Swizzle::Bytes128).encode());
    for (map, reason) in [
        (map(8, 208, [8, 8]), "address 0x8"),
        (map(16, 200, [8, 8]), "a stride is 200 bytes"),
        (map(16, 208, [8, 257]), "a box side is 257"),
        (map(16, 208, [4, 8]), "innermost box side is 8 bytes"),
        (map(16, 208, [64, 8]).swizzle(Swizzle::Bytes64), "wider than the 64-byte swizzle"),
        (map(16, 208, [8, 8]).out_of_range_fill(OutOfRangeFill::Nan), "cannot be filled with NaN"),
        (TensorMap::new(ElementType::U8, 0, &[], &[], &[]), "the rank is 0"),
    ] {
        let error = map.encode().unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}
