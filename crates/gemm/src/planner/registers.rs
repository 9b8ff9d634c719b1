//! Which kernels fit their registers.

use crate::kernels::{GemmSpec, REGISTER_FILE};
use crate::validate::Step;
use crate::{Arch, DType, Mainloop, Role};

/// The registers that a thread needs besides its accumulators and its operands.
const OTHER_REGISTERS: i64 = 40;
/// More would leave too few warps to hide the loads' latency.
const MOST_WITHOUT_STAGES: i64 = 208;

/// An estimate of the registers that ptxas gives a thread.
pub(super) fn registers(spec: &GemmSpec) -> i64 {
    let (dtype, [m, n, k]) = (spec.problem.math.types[0], spec.tile());
    let words = |elements: i64| (elements * dtype.bytes() as i64 + 3) / 4;
    let operands = match spec.config.mainloop {
        Mainloop::Direct | Mainloop::Gemv => {
            // Each narrow load takes a register, and each row an address.
            spec.loads()
                .iter()
                .map(|loads| words(loads.elements).max(loads.instructions) + loads.instructions.min(16))
                .sum()
        }
        Mainloop::MmaSync => {
            let [down, across] = spec.config.warps.map(i64::from);
            let held = |role, rows: i64| {
                if spec.holds_loads(role) { rows * k / spec.multiplying_threads() } else { 0 }
            };
            (m / down + n / across) / 2 + held(Role::A, m) + held(Role::B, n) + OTHER_REGISTERS / 2
        }
        // Two batches of fragments, and a stage's codes.
        _ if spec.problem.math.weights.is_some() => 16 + 8 * n * 2 / spec.mma_threads(),
        _ => 0,
    };
    (spec.accumulator_registers() + operands + OTHER_REGISTERS + 7) / 8 * 8
}

/// Whether the kernel's accumulators leave the rest of it enough registers not to spill.
pub(super) fn has_registers(spec: &GemmSpec) -> bool {
    let config = &spec.config;
    if !config.mainloop.has_stages() {
        return registers(spec) <= (REGISTER_FILE / spec.block_split_k().threads).min(MOST_WITHOUT_STAGES);
    }
    if spec.problem.math.weights.is_some() {
        return true;
    }
    let is_lean = config.mainloop == Mainloop::Wgmma && spec.stores_by_tma() && !accesses_tensors(spec);
    let most = match (config.warps[0], is_lean) {
        // Here the limit is the time that ptxas takes.
        (_, true) if config.room.is_some() => 128,
        (12, false) => 80,
        // There FP8 is converted for `mma.sync`, in further registers.
        _ if spec.problem.math.promotes && matches!(spec.arch, Arch::Sm100a | Arch::Sm103a) => {
            if spec.problem.gathers() { 32 } else { 64 }
        }
        // Each row that a thread copies has an address of its own.
        _ if config.mainloop == Mainloop::MmaSync
            && (spec.problem.gathers() || spec.problem.grouped_along_k) =>
        {
            96
        }
        _ if spec.problem.math.types[0] == DType::F64 && config.narrow => 96,
        _ if config.stream_k.is_some() && config.mainloop.has_fragments() && spec.uses_tensor_cores() => 96,
        (_, false) if is_scattered(spec) && config.mainloop == Mainloop::Wgmma => 96,
        (_, false) if config.ping_pong && spec.problem.reductions() > 0 => 96,
        // Deferred stores take registers too, and so do the addresses of many narrow chunks.
        (_, false) if config.defers || config.room.is_some() || !config.tile[1].is_multiple_of(16) => 96,
        (_, false) => 128,
        _ if spec.copies_operands() => 128,
        _ if config.a_in_registers => 160,
        // Each column's scale takes a register.
        (_, true) if spec.scales_columns() => 128,
        (_, true) if spec.stages_scales() || config.stream_k.is_some() => 192,
        (_, true) => 208,
    };
    // The partial accumulators of promotion are free again in the epilogue.
    let is_promoted = config.mainloop == Mainloop::Wgmma && spec.problem.math.promotes;
    let frees_partials =
        is_promoted && !is_lean && config.warps[0] < 12 && !spec.copies_operands() && !spec.scales_columns();
    let [m, n, _] = spec.tile();
    let fits = if frees_partials {
        m * n / spec.tile_threads() <= most && spec.accumulator_registers() <= 192
    } else {
        spec.accumulator_registers() <= most
    };
    fits && (!config.narrow || registers(spec) <= 255)
}

/// Whether the epilogue accesses only D, and that in whole vectors.
pub(super) fn has_lean_epilogue(spec: &GemmSpec) -> bool {
    !spec.problem.grouped && spec.problem.format(Role::D).vector_major().is_some() && !accesses_tensors(spec)
}

fn accesses_tensors(spec: &GemmSpec) -> bool {
    spec.problem.formats.iter().any(|(role, _)| is_read_in_epilogue(spec, *role))
        || spec.problem.reductions() > 0
}

/// Whether `role` is a tensor besides D that the epilogue accesses.
fn is_read_in_epilogue(spec: &GemmSpec, role: Role) -> bool {
    let scaling = spec.problem.math.scaling;
    match role {
        Role::A | Role::B | Role::D => false,
        // One number for the whole tensor takes one register.
        Role::ScaleA | Role::ScaleB if spec.problem.format(role).steps[0] == Step::Zero => false,
        Role::ScaleA => !scaling[0].blocks_along_k,
        Role::ScaleB => !scaling[1].blocks_along_k,
        _ => true,
    }
}

/// Whether a tensor of the epilogue is not contiguous along N, and so needs an address for each column.
pub(super) fn is_scattered(spec: &GemmSpec) -> bool {
    spec.problem.formats.iter().any(|&(role, format)| role.is_fused() && format.steps[1] == Step::Runtime)
}
