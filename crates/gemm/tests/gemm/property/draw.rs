//! Draws a valid GEMM: nothing that comes from here may be refused.

use cute_gemm::DType::{self, BF16, E2M1x2, E4M3, E5M2, F16, F32, F64, I8, I32, UE4M3, UE8M0};
use cute_gemm::{Arch, Grouping, MatLayout, Role};
use fastrand::Rng;

use crate::support::{Case, Data, Fusion, Operand, Weights};

/// A case for Ampere, Ada or Hopper.
pub(super) fn case(seed: u64) -> (Arch, Case) {
    let mut rng = Rng::with_seed(seed);
    let arch = if rng.bool() { Arch::Sm90a } else { [Arch::Sm80, Arch::Sm86, Arch::Sm89][rng.usize(..3)] };
    for_target(arch, seed, rng)
}

pub(super) fn case_for(arch: Arch, seed: u64) -> (Arch, Case) {
    for_target(arch, seed, Rng::with_seed(seed ^ (arch as u64) << 32))
}

/// A case with quantised weights, a gather, masked groups or groups along K.
pub(super) fn model_case(arch: Arch, seed: u64) -> (Arch, Case) {
    let mut rng = Rng::with_seed(!seed ^ (arch as u64) << 32);
    let is_tidy = rng.bool();
    (arch, Case { seed, ..Draw { rng, arch, is_tidy }.model_case() }.arch(arch))
}

fn for_target(arch: Arch, seed: u64, mut rng: Rng) -> (Arch, Case) {
    let is_tidy = rng.bool();
    (arch, Case { seed, ..Draw { rng, arch, is_tidy }.case() }.arch(arch))
}

struct Draw {
    rng: Rng,
    arch: Arch,
    /// Most operands are aligned, so that the fast paths get their share of the cases.
    is_tidy: bool,
}

fn is_fp8(dtype: DType) -> bool {
    matches!(dtype, E4M3 | E5M2)
}

fn scales_along_k(case: &Case) -> bool {
    let is_blocked = |(role, mode): (Role, usize)| {
        case.operands.get(&role).is_some_and(|scales| scales.layout.extents()[mode] > 1)
    };
    [(Role::ScaleA, 1), (Role::ScaleB, 0)].into_iter().any(is_blocked)
}

impl Draw {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    fn case(&mut self) -> Case {
        let input = self.dtype(&[F16, BF16, F16, BF16, F32, F32, F64, I8, E4M3, E5M2, E4M3]);
        let microscale =
            (self.arch >= Arch::Sm100a && self.one_in(4)).then(|| self.pick(&[UE8M0, UE8M0, UE4M3]));
        let input = match microscale {
            Some(UE8M0) => self.pick(&[E4M3, E5M2, E2M1x2]),
            Some(_) => E2M1x2,
            None => input,
        };
        let fusion = if self.one_in(3) { Fusion::None } else { self.pick(&Fusion::ALL) };
        let matrices = self.pick(&[1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 5, 0]);
        let is_grouped = self.one_in(5);
        let largest = if matrices > 2 || matches!(input, F32 | F64) { 150 } else { 300 };
        let [m, n, k] = [self.extent(largest), self.extent(largest), self.extent(400)];
        // The planner splits such a problem along K.
        let [m, n, k] = if self.one_in(12) { [m.min(40), n.min(40), k * 12] } else { [m, n, k] };
        let n = if fusion.pairs(Role::D) { n.next_multiple_of(2) } else { n };
        let stack = if is_grouped { 1 } else { matrices };

        let mut case = Case { fusion, ..Case::new(input, input, [m, n, k]) };
        if is_grouped {
            case = case.grouped(&self.group_sizes(m, matrices));
        }
        let other = if is_fp8(input) { self.pick(&[E4M3, E5M2]) } else { input };
        case = case.with(Role::A, self.input(input, [m, k, stack]));
        case = case.with(Role::B, self.input(other, [k, n, matrices]));
        for (role, columns) in fusion.tensors(n) {
            let operand = match role {
                Role::Input(_) => self.addend(input, [m, columns, matrices]),
                _ => self.output(input, [m, columns, stack]),
            };
            case = case.with(role, operand);
        }
        match self.rng.u8(..4) {
            0 => case = case.with(Role::C, self.addend(input, [m, n, matrices])),
            1 => case.in_place = !fusion.pairs(Role::D),
            _ => {}
        }
        if let Some(scale) = microscale {
            self.microscales(&mut case, scale, [stack, matrices]);
        }
        self.scales(&mut case, input, matrices);

        case.alpha = self.pick(&[1.0, 1.0, 1.0, 1.0, 1.0, -2.0, -2.0, 0.5, 0.75, 0.0]);
        case.beta = self.pick(&[1.0, 1.0, -0.5, 3.0, 0.0]);
        case.tf32 = input == F32 && self.rng.bool();
        case.fast_accumulation = is_fp8(input) && self.one_in(3);
        case.data = self.pick(&[Data::SmallIntegers, Data::Normal]);
        match self.rng.u8(..8) {
            0 if !is_grouped && microscale.is_none() => self.force_kernel_without_stages(case, input),
            0..4 => self.force_kernel(case, input),
            _ => case,
        }
    }

    fn model_case(&mut self) -> Case {
        let grouping =
            self.pick(&[None, None, Some(Grouping::Rows), Some(Grouping::Masked), Some(Grouping::AlongK)]);
        let is_along_k = grouping == Some(Grouping::AlongK);
        let has_weights = !is_along_k && !self.one_in(3);
        let input = match () {
            _ if has_weights => self.pick(&[F16, BF16]),
            _ if is_along_k => self.pick(&[F16, BF16, BF16, F32, F64]),
            _ => self.dtype(&[F16, BF16, BF16, F32, I8, E4M3, E4M3]),
        };
        let fusion = if self.one_in(3) { Fusion::None } else { self.pick(&Fusion::ALL) };
        let matrices = if grouping.is_some() { self.rng.usize(1..6) } else { self.pick(&[1, 1, 1, 2]) };
        let [m, n, k] = [self.extent(200), self.extent(200), self.extent(500)];
        let m = if grouping == Some(Grouping::Masked) { m.next_multiple_of(matrices) } else { m };
        let n = if fusion.pairs(Role::D) { n.next_multiple_of(2) } else { n };
        let stack = if grouping.is_none() || is_along_k { matrices } else { 1 };

        let mut case =
            Case { fusion, grouping: grouping.unwrap_or_default(), ..Case::new(input, input, [m, n, k]) };
        case = match grouping {
            None => case,
            Some(Grouping::Rows) => case.grouped(&self.group_sizes(m, matrices)),
            Some(Grouping::Masked) => {
                case.grouped(&(0..matrices).map(|_| self.group_sizes(m / matrices, 2)[0]).collect::<Vec<_>>())
            }
            Some(Grouping::AlongK) => case.grouped(&self.group_sizes(k, matrices)),
        };
        let [in_a, in_b] = if is_along_k { [1, 1] } else { [stack, matrices] };
        case = case
            .with(Role::A, self.input(input, [m, k, in_a]))
            .with(Role::B, self.input(input, [k, n, in_b]));
        if !is_along_k && (self.one_in(3) || !has_weights && grouping != Some(Grouping::Masked)) {
            let rows = self.extent(100);
            let index = |_| match self.rng.u8(..12) {
                0 => self.pick(&[-1, rows as i32, i32::MIN, i32::MAX]),
                _ => self.rng.i32(0..rows.max(1) as i32),
            };
            let indices = (0..m).map(index).collect();
            case = case.gathered(self.input(input, [rows, k, stack]), indices);
        }
        if has_weights {
            let (codes, group_size) =
                (self.pick(&Weights::CODES), self.pick(&[16, 32, 64, 128, 128, 256, usize::MAX]));
            let (has_zeros, is_reordered) = (codes.is_signed_integer() && self.rng.bool(), self.one_in(4));
            case = case.quantized(Weights { codes, group_size, has_zeros, is_reordered });
        }
        for (role, columns) in fusion.tensors(n) {
            let operand = match role {
                Role::Input(_) => self.addend(input, [m, columns, matrices]),
                _ => self.output(input, [m, columns, stack]),
            };
            case = case.with(role, operand);
        }
        case.in_place = self.one_in(4) && !fusion.pairs(Role::D);
        self.scales(&mut case, input, matrices);
        (case.alpha, case.beta) = (self.pick(&[1.0, 1.0, 1.0, 1.0, -2.0, 0.5, 0.0]), self.pick(&[1.0, -0.5]));
        case.tf32 = input == F32 && self.rng.bool();
        case.data = self.pick(&[Data::SmallIntegers, Data::Normal]);
        case
    }

    /// One of the types that the target has.
    fn dtype(&mut self, choices: &[DType]) -> DType {
        let has_fp8 = self.arch >= Arch::Sm89;
        let choices: Vec<_> = choices.iter().copied().filter(|&dtype| has_fp8 || !is_fp8(dtype)).collect();
        self.pick(&choices)
    }

    /// A type for C, D or a tensor of the epilogue.
    fn result_type(&mut self, input: DType) -> DType {
        match input {
            _ if self.one_in(8) => self.dtype(&[F16, BF16, F32, F64, E4M3, E5M2, I8, I32]),
            I8 => self.pick(&[I32, I32, I32, F32, F16, BF16, I8]),
            E4M3 | E5M2 => self.pick(&[F32, F16, BF16, BF16, input]),
            E2M1x2 => self.pick(&[F32, F16, BF16]),
            _ => self.pick(&[input, input, F32]),
        }
    }

    fn extent(&mut self, largest: usize) -> usize {
        match self.rng.u8(..30) {
            0 => 0,
            1..3 => 1,
            3..6 => self.rng.usize(2..10),
            6..10 => self.rng.usize(1..=largest / 64) * 64 + self.rng.usize(..3) - 1,
            10..19 => self.rng.usize(1..=largest / 16) * 16,
            _ => self.rng.usize(1..=largest),
        }
    }

    /// Sizes that mostly fill the rows, and now and then leave some, overrun them or are negative.
    fn group_sizes(&mut self, rows: usize, groups: usize) -> Vec<i32> {
        let (mut left, mut sizes) = (rows as i32, Vec::new());
        for group in 1..=groups {
            let size = match self.rng.u8(..12) {
                0 => self.pick(&[-1, i32::MIN, left + 1, i32::MAX]),
                1 | 2 => 0,
                3.. if group == groups => left,
                _ => self.rng.i32(0..=left),
            };
            left -= size.clamp(0, left);
            sizes.push(size);
        }
        sizes
    }

    /// A layout in which no two elements meet.
    fn operand(&mut self, dtype: DType, extents: [usize; 3]) -> Operand {
        let is_tidy = self.is_tidy != self.one_in(6) || self.one_in(3);
        let vector = 16 / dtype.bytes();
        let order = match self.rng.u8(..10) {
            0 => self.pick(&[[1, 2, 0], [0, 2, 1]]),
            1 if !is_tidy => [2, 1, 0],
            _ => self.pick(&[[1, 0, 2], [0, 1, 2]]),
        };
        let (mut strides, mut stride) = ([0; 3], if !is_tidy && self.one_in(6) { 3 } else { 1 });
        for mode in order {
            let runs_backward = self.one_in(if is_tidy { 30 } else { 8 });
            strides[mode] = if runs_backward { -(stride as i64) } else { stride as i64 };
            stride *= extents[mode].max(1);
            stride = match is_tidy {
                true => stride.next_multiple_of(vector) + self.pick(&[0, 0, 1, 5]) * vector,
                false => stride + self.pick(&[0, 0, 1, 2, 7]),
            };
        }
        let layout = MatLayout::strided(dtype, [extents[0], extents[1]], [strides[0], strides[1]]);
        let start = if is_tidy { self.rng.usize(..4) * vector } else { self.rng.usize(..20) };
        Operand { layout: layout.batched(extents[2], strides[2]), offset: 0 }.starting_at(start)
    }

    fn output(&mut self, input: DType, extents: [usize; 3]) -> Operand {
        let dtype = self.result_type(input);
        let operand = self.operand(dtype, extents);
        // Room for guard bytes in front.
        Operand { offset: operand.offset + 256, ..operand }
    }

    /// An operand that may have one matrix for all, a stride of 0, or rows that overlap.
    fn input(&mut self, dtype: DType, [rows, columns, matrices]: [usize; 3]) -> Operand {
        let matrices = if self.one_in(4) { 1 } else { matrices };
        let operand = self.operand(dtype, [rows, columns, matrices]);
        if !self.one_in(8) {
            return operand;
        }
        let mut strides = operand.layout.strides();
        strides[self.rng.usize(..3)] = self.pick(&[0, 0, 0, 1, 16]);
        let layout = MatLayout::strided(dtype, [rows, columns], [strides[0], strides[1]]);
        Operand { layout: layout.batched(matrices, strides[2]), offset: 0 }.starting_at(0)
    }

    /// An input that may also be one row, one column or one number.
    fn addend(&mut self, input: DType, [rows, columns, matrices]: [usize; 3]) -> Operand {
        let dtype = self.result_type(input);
        let [rows, columns] = [rows, columns].map(|extent| if self.one_in(3) { 1 } else { extent });
        self.input(dtype, [rows, columns, matrices])
    }

    /// Their rows of tiles may have gaps, and one matrix of them may serve all.
    fn microscales(&mut self, case: &mut Case, scale: DType, matrices: [usize; 2]) {
        for (role, matrices) in [Role::MicroscaleA, Role::MicroscaleB].into_iter().zip(matrices) {
            let extents = case.microscale_extents(role, scale);
            let scales = Operand::strided(scale, extents, [(extents[1] + self.pick(&[0, 0, 48])) as i64, 1]);
            let scales = scales.batched(if self.one_in(4) { 1 } else { matrices });
            case.operands.insert(role, scales.starting_at(self.pick(&[0, 16])));
        }
    }

    /// Scales for the whole tensor, each row or each block, mostly where 8-bit inputs need them.
    fn scales(&mut self, case: &mut Case, input: DType, matrices: usize) {
        let [m, n, k] = case.extents();
        for (role, extent) in [(Role::ScaleA, m), (Role::ScaleB, n)] {
            if !self.one_in(if input.bytes() == 1 { 2 } else { 12 }) {
                continue;
            }
            let has_blocks = role == Role::ScaleB || case.group_sizes.is_none();
            let across = self.pick(&[1, extent, if has_blocks { extent.div_ceil(128) } else { extent }]);
            let is_plain_fp8 = is_fp8(input) && !case.operands.contains_key(&Role::MicroscaleA);
            let along = if is_plain_fp8 && self.rng.bool() { k.div_ceil(128) } else { 1 };
            let scales = self.input(F32, [across, along, matrices]);
            case.operands.insert(role, if role == Role::ScaleA { scales } else { scales.transposed() });
        }
    }

    fn force_kernel_without_stages(&mut self, case: Case, input: DType) -> Case {
        let pairs = case.fusion.pairs(Role::D);
        let (mainloop, [m, n], depth, warps) = if !scales_along_k(&case) && self.rng.bool() {
            let n = self.pick(&[2, 4, 1][..3 - usize::from(pairs)]);
            let (m, k, warps) =
                self.pick(&[(1, 512, "1x1"), (4, 128, "1x1"), (32, 16, "1x1"), (64, 16, "2x1")]);
            ("gemv", [m, n], k, warps)
        } else {
            let (tile, warps) =
                self.pick(&[([16, 8], "1x1"), ([64, 8], "1x1"), ([32, 32], "2x2"), ([16, 32], "1x2")]);
            (
                "direct",
                tile,
                if is_fp8(input) { 128 } else { self.pick(&[32, 64, 128]) } / input.bytes(),
                warps,
            )
        };
        let blocks = if self.arch >= Arch::Sm90a { self.pick(&[1, 1, 2, 8]) } else { 1 };
        let (along_k, splits, swap) = (
            self.pick(&[1, 2, 3, 4]),
            self.pick(&[1, 1, 3]),
            if !pairs && self.rng.bool() { "swap" } else { "" },
        );
        case.kernel(&format!("{mainloop} tile={m}x{n}x{depth} warps={warps}x{along_k} cluster=1x1x{blocks} splits={splits} {swap}"))
    }

    fn force_kernel(&mut self, case: Case, input: DType) -> Case {
        let has_wgmma = self.arch == Arch::Sm90a && (case.tf32 || !matches!(input, F32 | F64));
        // Promoted FP8 accumulators fix the tile's K.
        let depth =
            if is_fp8(input) || input == E2M1x2 { 128 } else { self.pick(&[64, 128, 128]) } / input.bytes();
        // A tile must not straddle blocks of scales.
        let has_blocks = |role, side: usize| {
            let scales = case.operands.get(&role).map(|scales| scales.layout.extents()[side]);
            scales.is_some_and(|scales| scales != 1 && scales != case.extents()[side])
        };
        let has_any_blocks = has_blocks(Role::ScaleA, 0) || has_blocks(Role::ScaleB, 1);
        let may_split = case.group_sizes.is_none();
        let is_microscaled = case.operands.contains_key(&Role::MicroscaleA);
        let has_tcgen05 = (self.arch == Arch::Sm100a || self.arch == Arch::Sm103a && input != I8)
            && (case.tf32 || !matches!(input, F32 | F64))
            && !scales_along_k(&case);
        let (mainloop, [m, n], warps, schedule) = if has_tcgen05 && (is_microscaled || !self.one_in(4)) {
            let widths = [128, 256, 32, 64, 96, 224];
            let columns = self.pick(
                &widths[..if is_microscaled {
                    2
                } else if has_any_blocks {
                    4
                } else {
                    6
                }],
            );
            let schedule = self.pick(&["", "prefetch=2", "cluster=2x1", "cluster=2x1 prefetch=3"]);
            ("tcgen05", [128, columns], "4x1", schedule.to_owned())
        } else if is_microscaled {
            ("tma", [128, 128], self.pick(&["2x4", "4x2", "2x2"]), self.pick(&["", "prefetch=2"]).to_owned())
        } else if has_wgmma && !self.one_in(5) {
            let blocks =
                [(64, "4x1"), (128, "8x1"), (128, "4x1"), (256, "8x1"), (64, "8x1 pingpong"), (192, "12x1")];
            let (rows, warps) = self.pick(&blocks[..blocks.len() - usize::from(has_any_blocks)]);
            let columns = self.pick(&[16, 32, 64, 48, 96][..if has_any_blocks { 3 } else { 5 }]);
            // The accumulators of a cluster along K must fit in two stages.
            let has_room = rows * (columns + 8) * 4 <= 2 * (rows + columns) * depth * input.bytes();
            let cluster = if may_split && has_room && !warps.ends_with("pingpong") && self.rng.bool() {
                self.pick(&["1x1x2", "1x1x2", "1x1x4", "1x1x8"])
            } else {
                self.pick(
                    &["1x1", "1x1", "2x1", "1x2", "2x2", "4x1"]
                        [..5 + usize::from(columns.is_multiple_of(32))],
                )
            };
            let pacing = self.pick(&["", "prefetch=2 evict=a", "prefetch=9 evict=b"]);
            let is_k_major = case.operands[&Role::A].layout.strides()[1] == 1 && case.extents()[2] > 1;
            let trim = if may_split && is_k_major && self.rng.bool() { "trim" } else { "" };
            let is_transposed_tf32 = case.tf32 && !is_k_major && trim.is_empty();
            let source = if is_transposed_tf32 && self.rng.bool() { "rs" } else { "" };
            ("wgmma", [rows, columns], warps, format!("cluster={cluster} {pacing} {trim} {source}"))
        } else {
            let tiles = [
                ([16, 16], "1x1"),
                ([32, 64], "1x2"),
                ([64, 32], "2x2"),
                ([128, 64], "4x2"),
                ([96, 64], "2x2"),
            ];
            let (tile, warps) = self.pick(&tiles[..tiles.len() - usize::from(has_any_blocks)]);
            let mainloop = if self.arch >= Arch::Sm100a && !self.one_in(3) { "tma" } else { "mma" };
            let narrow = if mainloop == "mma" && tile[0] != 96 && self.rng.bool() { "narrow" } else { "" };
            let may_slice = mainloop == "mma" && may_split && warps == "1x2" && depth * input.bytes() == 128;
            (mainloop, tile, if may_slice && self.rng.bool() { "1x2x2" } else { warps }, narrow.to_owned())
        };
        let (stages, swizzle, band) = (self.rng.u8(2..=4), self.pick(&[16, 32, 64, 128]), self.rng.u8(1..=4));
        // The larger tiles leave no room for more.
        let stages = if self.arch >= Arch::Sm100a && m + n >= 256 {
            stages.min(if mainloop == "tma" { 2 } else { 3 })
        } else {
            stages
        };
        let splits = if may_split { self.pick(&[1, 1, 1, 2, 3, 9]) } else { 1 };
        let swap = if may_split && !case.fusion.pairs(Role::D) && self.one_in(3) { "swap" } else { "" };
        let may_stream = may_split
            && splits == 1
            && mainloop != "tcgen05"
            && !schedule.contains("1x1x")
            && !warps.ends_with("pingpong")
            && warps != "1x2x2";
        let stream_k = if may_stream && self.rng.bool() {
            format!("streamk={}", self.rng.u8(1..=12))
        } else {
            String::new()
        };
        let tile = format!("tile={m}x{n}x{depth} warps={warps} {schedule} splits={splits} {stream_k} {swap}");
        case.kernel(&format!("{mainloop} {tile} stages={stages} swizzle={swizzle} band={band}"))
    }
}
