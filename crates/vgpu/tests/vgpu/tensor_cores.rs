//! `ldmatrix`, `mma.sync` and `wgmma` against a plain product, with fragments and descriptors laid out as the manual has them.

use cute_vgpu::{FaultKind, Options, Target};
use half::{bf16, f16};

use crate::support::{Rig, WORDS, edited, fault, fault_of, line, passed, run, strict};

fn bits_of(ty: &str) -> usize {
    match ty {
        "s4" => 4,
        "s8" | "u8" | "e4m3" | "e5m2" => 8,
        "f16" | "bf16" => 16,
        "f64" => 64,
        _ => 32,
    }
}

/// A small integer as a value of the type.
fn encode(ty: &str, value: i32) -> u64 {
    let half = u64::from(f16::from_f32(value as f32).to_bits());
    match ty {
        "f16" => half,
        "e5m2" => half >> 8,
        "e4m3" if value != 0 => half >> 15 << 7 | ((half >> 7 & 0xff) - 8 * 8),
        "bf16" => bf16::from_f32(value as f32).to_bits().into(),
        "tf32" | "f32" => (value as f32).to_bits().into(),
        "f64" => f64::from(value).to_bits(),
        _ => value as u64 & u64::MAX >> (64 - bits_of(ty)),
    }
}

/// Sets the element at this bit of `words`.
fn put(words: &mut [u32], bit: usize, ty: &str, value: i32) {
    let bits = encode(ty, value);
    words[bit / 32] |= (bits as u32) << (bit % 32);
    if ty == "f64" {
        words[bit / 32 + 1] = (bits >> 32) as u32;
    }
}

fn a(row: usize, k: usize) -> i32 {
    ((row * 31 + k * 17 + row * k) % 7) as i32 - 3
}

fn b(k: usize, column: usize) -> i32 {
    ((k * 13 + column * 29 + k * column / 3) % 5) as i32
}

fn product(row: usize, column: usize, k: usize) -> i32 {
    (0..k).map(|k| a(row, k) * b(k, column)).sum()
}

/// The row and column of a thread's `index`-th accumulator.
fn accumulator_coordinates(thread: usize, index: usize) -> (usize, usize) {
    (
        16 * (thread / 32) + thread % 32 / 4 + 8 * (index / 2 % 2),
        8 * (index / 4) + 2 * (thread % 4) + index % 2,
    )
}

/// The row and k of a lane's `index`-th element of an operand that has `rows` rows.
fn operand_coordinates(ty: &str, rows: usize, lane: usize, index: usize) -> (usize, usize) {
    let packed = (32 / bits_of(ty)).max(1);
    let (register, halves) = (index / packed, rows / 8);
    (lane / 4 + 8 * (register % halves), (4 * (register / halves) + lane % 4) * packed + index % packed)
}

/// The registers of a fragment from `first`: their list, and the code that loads or stores them at `d39 + offset`.
fn fragment(ty: &str, elements: usize, first: usize, offset: usize, is_load: bool) -> (String, String) {
    let (prefix, bits) = if ty == "f64" { ("d", 64) } else { ("r", 32) };
    let names: Vec<_> =
        (first..).take(elements * bits_of(ty) / bits).map(|index| format!("{prefix}{index}")).collect();
    let transfer = |(index, name): (usize, &String)| match offset + index * bits / 8 {
        at if is_load => format!("ld.global.b{bits} {name}, [d39+{at}];"),
        at => format!("st.global.b{bits} [d39+{at}], {name};"),
    };
    (format!("{{{}}}", names.join(", ")), names.iter().enumerate().map(transfer).collect())
}

#[test]
fn mma_multiplies_every_type_and_shape() {
    let cases = [
        (16, 8, ["f16", "f16", "f32"]),
        (16, 16, ["f16", "f16", "f16"]),
        (16, 16, ["bf16", "bf16", "f32"]),
        (16, 4, ["tf32", "tf32", "f32"]),
        (16, 8, ["tf32", "tf32", "f32"]),
        (8, 4, ["f64", "f64", "f64"]),
        (16, 16, ["f64", "f64", "f64"]),
        (8, 16, ["s8", "s8", "s32"]),
        (16, 32, ["s8", "u8", "s32"]),
        (16, 64, ["s4", "s4", "s32"]),
        (16, 32, ["e4m3", "e5m2", "f32"]),
    ];
    for (m, k, [a_type, b_type, d_type]) in cases {
        // Each lane has 128 bytes: A, then B from byte 64, then C from byte 96.
        let (mut input, mut expected) = (vec![0; 1024], vec![0; 1024]);
        for lane in 0..32 {
            for index in 0..m * k / 32 {
                let (row, k) = operand_coordinates(a_type, m, lane, index);
                put(&mut input[32 * lane..], index * bits_of(a_type), a_type, a(row, k));
            }
            for index in 0..8 * k / 32 {
                let (column, k) = operand_coordinates(b_type, 8, lane, index);
                put(&mut input[32 * lane + 16..], index * bits_of(b_type), b_type, b(k, column));
            }
            for index in 0..m / 4 {
                let (row, column) = accumulator_coordinates(lane, index);
                put(&mut input[32 * lane + 24..], index * bits_of(d_type), d_type, lane as i32);
                put(
                    &mut expected[32 * lane..],
                    index * bits_of(d_type),
                    d_type,
                    product(row, column, k) + lane as i32,
                );
            }
        }
        let ((a, load_a), (b, load_b)) =
            (fragment(a_type, m * k / 32, 0, 0, true), fragment(b_type, k / 4, 8, 64, true));
        let ((c, load_c), (d, store)) =
            (fragment(d_type, m / 4, 12, 96, true), fragment(d_type, m / 4, 16, 0, false));
        let name = format!("mma.sync.aligned.m{m}n8k{k}.row.col.{d_type}.{a_type}.{b_type}.{d_type}");
        let body = format!(
            "mad.wide.u32 d39, t, 128, in; {load_a} {load_b} {load_c} {name} {d}, {a}, {b}, {c}; mad.wide.u32 d39, t, 128, out; {store}"
        );
        let rig = Rig::new(strict());
        rig.upload(&input);
        let counters = passed(rig.launch(&body, line(1, 32))).profile.total;
        assert_eq!(rig.results(1024), expected, "{name}");
        assert_eq!((counters.tensor_core_instructions, counters.tensor_core_flops), (1, (16 * m * k) as u64));
    }
}

#[test]
fn ldmatrix_and_stmatrix_transpose() {
    // Element (row, column) of matrix m is 64·m + 8·row + column.
    let body = |load: &str, store: &str| {
        format!(
            "mul.lo.u32 r0, t, 0x20002; add.u32 r0, r0, 0x10000; st.shared.u32 [mine], r0; add.u32 r0, r0, 0x400040; st.shared.u32 [mine+128], r0;
            bar.warp.sync -1; mad.lo.u32 r1, t, 16, base;
            ldmatrix.sync.aligned.m8n8.x2{load}.shared.b16 {{r2, r3}}, [r1];
            stmatrix.sync.aligned.m8n8.x2{store}.shared.b16 [r1+1024], {{r2, r3}};
            bar.warp.sync -1; ld.shared.u32 r4, [mine+1152]; st.global.u32 [my_out], r3; st.global.u32 [my_out+128], r4;"
        )
    };
    let plain: Vec<u32> = (0..32).map(|lane| (64 + 2 * lane) * 0x10001 + 0x10000).collect();
    let transposed: Vec<u32> =
        (0..32).map(|lane| (64 + 16 * (lane % 4) + lane / 4) * 0x10001 + 0x80000).collect();
    assert_eq!(run(&body("", ".trans"), line(1, 32), 64), [&plain[..], &transposed].concat());
    assert_eq!(run(&body(".trans", ""), line(1, 32), 64), [&transposed[..], &transposed].concat());
    fault(&body("", ""), line(1, 31), FaultKind::IllegalInstruction);
}

/// One of the manual's canonical layouts of an operand in shared memory.
#[derive(Clone, Copy, Debug)]
struct Layout {
    /// 16 for no swizzle.
    width: usize,
    is_mn_major: bool,
}

impl Layout {
    /// The leading and the stride byte offset, for an operand of up to 64 rows.
    fn offsets(self) -> (usize, usize) {
        if self.width == 16 {
            (128, 256)
        } else if self.is_mn_major {
            (16 * self.width, 8 * self.width)
        } else {
            (16, 8 * self.width)
        }
    }

    fn byte(self, row: usize, k: usize, size: usize) -> usize {
        let (width, (leading, stride)) = (self.width, self.offsets());
        let plain = match (self.is_mn_major, width) {
            (false, 16) => row % 8 * 16 + row / 8 * stride + k * size % 16 + k * size / 16 * leading,
            (false, _) => row % 8 * width + row / 8 * stride + k * size,
            (true, 16) => row % 8 * size + row / 8 * stride + k % 8 * 16 + k / 8 * leading,
            (true, _) => row * size % width + row * size / width * leading + k % 8 * width + k / 8 * stride,
        };
        plain ^ (plain / 128 % (width / 16) * 16)
    }

    fn descriptor(self) -> u64 {
        let (mode, (leading, stride)) =
            ([16, 128, 64, 32].iter().position(|&width| width == self.width).unwrap(), self.offsets());
        (mode << 62 | (stride / 16) << 32 | (leading / 16) << 16) as u64
    }
}

const N: usize = 24;

/// A kernel that multiplies twice, the second time accumulating, with its input and its expected output.
fn wgmma_case(ty: &str, d_type: &str, layout: Layout) -> (String, Vec<u32>, Vec<u32>) {
    let (size, mut input, mut expected) = (bits_of(ty) / 8, vec![0; WORDS], vec![0; 128 * 12]);
    for (row, k) in (0..64).flat_map(|row| (0..32 / size).map(move |k| (row, k))) {
        put(&mut input, 8 * layout.byte(row, k, size), ty, a(row, k));
        put(&mut input[2048..], 8 * layout.byte(row, k, size), ty, b(k, row));
    }
    for (thread, index) in (0..128).flat_map(|thread| (0..N / 2).map(move |index| (thread, index))) {
        let (row, column) = accumulator_coordinates(thread, index);
        put(
            &mut expected[12 * thread..],
            index * bits_of(d_type),
            d_type,
            2 * product(row, column, 32 / size),
        );
    }
    let flags = match (d_type, size) {
        ("s32", _) => String::new(),
        (_, 2) => format!(", -1, -1, {0}, {0}", u8::from(layout.is_mn_major)),
        _ => ", 1, 1".to_owned(),
    };
    let (d, store) = fragment(d_type, N / 2, 10, 0, false);
    let wgmma = format!("wgmma.mma_async.sync.aligned.m64n{N}k{}.{d_type}.{ty}.{ty} {d}, d0, d1", 32 / size);
    let copies: String = (0..8)
        .map(|part| format!("cp.async.cg.shared.global [r0+{0}], [d0+{0}], 16;", 2048 * part))
        .collect();
    let body = format!(
        "mad.lo.u32 r0, t, 16, base; mad.wide.u32 d0, t, 16, in; {copies} cp.async.wait_all; fence.proxy.async; bar.sync 0;
        shr.u32 r0, base, 4; cvt.u64.u32 d0, r0; or.b64 d0, d0, {}; add.u64 d1, d0, 512;
        wgmma.fence.sync.aligned; {wgmma}, 0{flags}; {wgmma}, 1{flags}; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
        mad.wide.u32 d39, t, 48, out; {store}",
        layout.descriptor()
    );
    (body, input, expected)
}

#[test]
fn wgmma_reads_every_type_in_every_canonical_layout() {
    for (ty, d_type) in [
        ("f16", "f16"),
        ("f16", "f32"),
        ("bf16", "f32"),
        ("tf32", "f32"),
        ("e4m3", "f32"),
        ("e5m2", "f16"),
        ("s8", "s32"),
    ] {
        let layouts = [16, 32, 64, 128]
            .into_iter()
            .flat_map(|width| [false, true].map(|is_mn_major| Layout { width, is_mn_major }));
        for layout in layouts.filter(|layout| !layout.is_mn_major || bits_of(ty) == 16) {
            let ((body, input, expected), rig) = (wgmma_case(ty, d_type, layout), Rig::new(strict()));
            rig.upload(&input);
            passed(rig.launch(&body, line(1, 128)));
            assert_eq!(rig.results(expected.len()), expected, "{ty}, {layout:?}");
        }
    }
}

#[test]
fn wgmma_takes_a_from_registers_and_holds_them_until_the_wait() {
    let (body, input, expected) = wgmma_case("bf16", "f32", Layout { width: 128, is_mn_major: false });
    // Lane l of warp w points at row 16·w + l % 16, chunk l / 16, through the swizzle.
    let load_a = "
        shr.u32 r1, t, 5; and.b32 r2, t, 15; mad.lo.u32 r1, r1, 16, r2; bfe.u32 r2, t, 4, 1; and.b32 r3, t, 7; xor.b32 r2, r2, r3;
        mad.lo.u32 r1, r1, 128, base; mad.lo.u32 r1, r2, 16, r1; ldmatrix.sync.aligned.m8n8.x4.shared.b16 {r4, r5, r6, r7}, [r1];
        wgmma.fence";
    let body = edited(&body, "wgmma.fence", load_a)
        .replace("d0, d1,", "{r4, r5, r6, r7}, d1,")
        .replace("-1, 0, 0;", "-1, 0;");
    let rig = Rig::new(strict());
    rig.upload(&input);
    passed(rig.launch(&body, line(1, 128)));
    assert_eq!(rig.results(expected.len()), expected);
    fault(
        &edited(&body, "wgmma.wait_group", "add.u32 r5, t, 1; wgmma.wait_group"),
        line(1, 128),
        FaultKind::Race,
    );
}

#[test]
fn what_other_compilers_omit_around_wgmma_is_a_warning_unless_strict() {
    let (body, ..) = wgmma_case("f16", "f32", Layout { width: 64, is_mn_major: false });
    for (old, new, kind) in [
        ("fence.proxy.async;", "", FaultKind::MissingFence),
        ("wgmma.fence.sync.aligned;", "", FaultKind::MissingFence),
        ("wgmma.fence.sync.aligned;", "wgmma.fence.sync.aligned; mov.b32 r10, 0;", FaultKind::MissingFence),
        ("wgmma.wait_group", "mov.b32 r1, r10; wgmma.wait_group", FaultKind::Race),
    ] {
        let body = edited(&body, old, new);
        assert_eq!(
            passed(Rig::new(Options::new(Target::Sm90a)).launch(&body, line(1, 128))).warnings[0].kind,
            kind
        );
        fault(&body, line(1, 128), kind);
    }
    let plain_store = edited(&body, "fence.proxy.async;", "st.shared.u32 [r0], 0;");
    assert_eq!(
        fault_of(Rig::new(Options::new(Target::Sm90a)).launch(&plain_store, line(1, 128))).kind,
        FaultKind::MissingFence
    );
}
