//! The form of the PTX.

use cute_ptx::prelude::*;
use cute_rs::value::Leaf;

fn ptx(arch: Arch, body: impl FnOnce(&mut Builder) -> Result) -> String {
    Kernel::build("kernel", arch, 128, body).unwrap().ptx().to_owned()
}

fn lines_with<'a>(ptx: &'a str, opcode: &str) -> Vec<&'a str> {
    ptx.lines().map(str::trim).filter(|line| line.contains(opcode)).collect()
}

/// The base register and the offset of each access with this opcode.
fn addresses<'a>(ptx: &'a str, opcode: &str) -> Vec<(&'a str, i64)> {
    let address = |line: &'a str| {
        let inside = line.split(['[', ']']).nth(1).unwrap();
        inside.split_once('+').map_or((inside, 0), |(base, offset)| (base, offset.parse().unwrap()))
    };
    lines_with(ptx, opcode).into_iter().map(address).collect()
}

fn vector(k: &mut Builder, dtype: DType) -> Result<Tensor<Global>> {
    Ok(Tensor::new(k.pointer_param("x", dtype, 16), Layout::col_major(1 << 20)?.lift()))
}

#[test]
fn each_instruction_names_its_authors_line() {
    let first = line!();
    let ptx = ptx(Arch::Sm80, |k| {
        let x = vector(k, DType::F32)?.local_partition(&Layout::col_major(128)?, thread_idx(0))?;
        let value = x.get::<Float>(0)?;
        let grown = value.exp();
        x.set(1, grown)
    });
    assert_eq!(lines_with(&ptx, ".file"), [format!(".file 1 \"{}\"", file!().replace('\\', "/"))]);
    for (opcode, line) in [("ld.global", first + 3), ("ex2", first + 4), ("st.global", first + 5)] {
        let before = &ptx[..ptx.find(opcode).unwrap()];
        assert!(lines_with(before, ".loc").last().unwrap().starts_with(&format!(".loc 1 {line} ")), "{ptx}");
    }
}

#[test]
fn the_version_is_the_lowest_that_has_every_instruction() {
    for &arch in Arch::ALL {
        let (major, minor) = arch.first_ptx_version();
        assert!(ptx(arch, |_| Ok(())).starts_with(&format!(".version {major}.{minor}\n.target {arch}\n")));
    }
    assert!(ptx(Arch::Sm89, |k| vector(k, DType::E4M3)?.set(0, 1.0)).starts_with(".version 8.1\n"));
    assert!(ptx(Arch::Sm120a, |k| vector(k, DType::E4M3)?.set(0, 1.0)).starts_with(".version 8.7\n"));
    assert!(ptx(Arch::Sm80, |_| Asm::new("trap").since_ptx(7, 4).emit()).starts_with(".version 7.4\n"));
}

#[test]
fn a_tile_is_one_base_register_and_immediates() {
    let ptx = ptx(Arch::Sm80, |k| {
        let tile = vector(k, DType::F32)?.local_tile(2048, block_idx(0))?;
        let own = tile.local_tile(4, ..)?.local_tile([4, 128], (0, ..))?.slice((.., thread_idx(0), ..))?;
        copy_vectorized(&own, &Registers::like(&own)?, None)
    });
    let found = addresses(&ptx, "ld.global.v4.b32");
    assert_eq!(found, [0, 2048, 4096, 6144].map(|offset| (found[0].0, offset)), "{ptx}");
}

#[test]
fn a_swizzle_is_computed_once_for_all_stages() {
    let ptx = ptx(Arch::Sm80, |k| {
        let atom = SharedLayout::atom(DType::F16, Major::K, SwizzleWidth::B128);
        let stages = k.shared(atom.tile_to_shape([128, 64, 3], None)?)?;
        (0..3).try_for_each(|stage| stages.set((thread_idx(0), 8, stage), 0))
    });
    let found = addresses(&ptx, "st.shared");
    assert_eq!(found, [0, 16384, 32768].map(|offset| (found[0].0, offset)), "{ptx}");
    assert_eq!(lines_with(&ptx, "xor").len(), 1, "{ptx}");
}

#[test]
fn vectors_are_as_wide_as_the_alignment_proves() {
    for (alignment, opcode, count) in
        [(16, "ld.global.v4.b32", 1), (8, "ld.global.v2.b32", 2), (2, "ld.global.b16", 8)]
    {
        let ptx = ptx(Arch::Sm80, |k| {
            let x = Tensor::new(k.pointer_param("x", DType::F16, alignment), Layout::col_major(8)?.lift());
            copy_vectorized(&x, &Registers::like(&x)?, None)
        });
        assert_eq!(lines_with(&ptx, opcode).len(), count, "{ptx}");
    }
}

#[test]
fn arithmetic_is_64_bits_wide_only_where_the_range_needs_it() {
    for (most, opcode) in [(1 << 10, "mul.lo.s32"), (1 << 20, "mul.wide.s32"), (1 << 40, "mul.lo.s64")] {
        let ptx = ptx(Arch::Sm80, |k| {
            let product = k.int_param("a", 0..=most) * k.int_param("b", 0..=most);
            vector(k, DType::I64)?.set(0, product)
        });
        assert_eq!(lines_with(&ptx, "mul.").len(), 1, "{ptx}");
        assert!(ptx.contains(opcode), "{ptx}");
    }
}

#[test]
fn what_is_known_or_unused_leaves_no_instruction() {
    let ptx = ptx(Arch::Sm80, |k| {
        let (n, i) = (k.int_param_multiple_of("n", 0..=4096, 8), thread_idx(0));
        assert_eq!(((n * 16 + i) / 128 * 8 - n).range(), -4096..=4096);
        assert_eq!((n * 128 + i) / 128, n);
        assert_eq!((n * 16 + i) % 128, i);
        assert_eq!((n * 3 + 48).divisor(), 24);
        _ = (n / 7).to_f32().exp();
        when(i.ge(128), sync_block)
    });
    assert!(ptx.ends_with("{\n\n    ret;\n}\n"), "{ptx}");
}

#[test]
fn a_kernel_declares_what_its_launch_needs() {
    let kernel = Kernel::build_3d("declared", Arch::Sm90a, [32, 2, 2], |k| {
        k.cluster([2, 1, 1]);
        k.blocks_per_sm(3);
        k.int_param_multiple_of("pitch", 0..=1 << 40, 8);
        Barriers::new(k, 1);
        let after_barriers = k.shared_mark();
        k.shared(SharedLayout::atom(DType::F16, Major::K, SwizzleWidth::B128))?;
        k.reuse_shared(after_barriers);
        k.shared(SharedLayout::plain(DType::F32, Layout::col_major(256)?)).map(drop)
    });
    let kernel = kernel.unwrap();
    assert_eq!(
        (kernel.block(), kernel.cluster(), kernel.shared_bytes()),
        ([32, 2, 2], Some([2, 1, 1]), 2048)
    );
    assert_eq!(kernel.params()[0].kind, ParamKind::Int { dtype: DType::I64, range: 0..=1 << 40, divisor: 8 });
    let header = ".entry declared(\n    .param .s64 param_pitch\n)\n.reqntid 32, 2, 2\n.minnctapersm 3\n.reqnctapercluster 2, 1, 1\n";
    assert!(kernel.ptx().contains(header), "{}", kernel.ptx());
}

#[test]
fn a_module_declares_once_what_its_kernels_share() {
    let printer = |name, arch| Kernel::build(name, arch, 1, |_| device_println!("hello")).unwrap();
    let module = Kernel::module(&[&printer("old", Arch::Sm80), &printer("new", Arch::Sm89)]);
    assert!(module.starts_with(".version 7.8\n.target sm_89\n"));
    assert_eq!([".entry", ".extern .func", ".file"].map(|word| lines_with(&module, word).len()), [2, 1, 1]);
}

#[test]
fn the_same_closure_prints_the_same_text_inside_another_kernel() {
    let generate = || ptx(Arch::Sm80, |k| vector(k, DType::I32)?.set(thread_idx(0), block_idx(0) / 3));
    let alone = generate();
    let outer = ptx(Arch::Sm80, |_| {
        assert_eq!(generate(), alone);
        comment("two\nlines, naïvely");
        Ok(())
    });
    assert_eq!(lines_with(&outer, "//"), ["// two", "// lines, na?vely"]);
}
