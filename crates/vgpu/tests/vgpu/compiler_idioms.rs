//! Patterns of ordinary CUDA programs that are warnings by default and faults in strict mode.

use cute_vgpu::{Checks, FaultKind, Target};

use crate::support::{Rig, edited, fault_of, line, module, passed, strict};

/// The kinds of the warnings, or else of the fault.
fn outcome(ptx: &str, checks: Checks) -> Result<Vec<FaultKind>, FaultKind> {
    let rig = Rig::new(strict().checks(checks));
    match rig.launch_module(rig.stream, ptx, line(2, 64)) {
        outcome @ Ok(_) => Ok(passed(outcome).warnings.iter().map(|warning| warning.kind).collect()),
        outcome => Err(fault_of(outcome).kind),
    }
}

#[test]
fn a_plain_load_may_seed_a_compare_and_swap_loop() {
    let body = "ld.global.u32 r0, [out];
        again: mov.u32 r1, r0; add.u32 r2, r1, 1; atom.global.cas.b32 r0, [out], r1, r2; setp.ne.u32 p0, r0, r1; @p0 bra again;";
    let ptx = module(Target::Sm90a, "", body);
    assert!(outcome(&ptx, Checks::On).is_ok_and(|warnings| warnings.contains(&FaultKind::Race)));
    assert_eq!(outcome(&ptx, Checks::Strict), Err(FaultKind::Race));
    let other_atomic = edited(&ptx, "cas.b32 r0, [out], r1, r2", "max.u32 r0, [out], r2");
    assert_eq!(outcome(&other_atomic, Checks::On), Err(FaultKind::Race));
}

#[test]
fn only_debug_code_may_copy_unwritten_local_memory() {
    let optimised = module(Target::Sm90a, "", ".local .b32 padding; ld.local.b32 r0, [padding];");
    let debug = edited(&optimised, "sm_90a", "sm_90a, debug");
    assert_eq!(outcome(&debug, Checks::On), Ok(vec![FaultKind::Uninitialised]));
    assert_eq!(outcome(&debug, Checks::Strict), Err(FaultKind::Uninitialised));
    assert_eq!(outcome(&optimised, Checks::On), Err(FaultKind::Uninitialised));
}
