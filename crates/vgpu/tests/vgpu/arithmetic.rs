//! Single instructions on chosen operands. The expected values are worked out from the PTX manual.

use crate::support::{Rig, line, passed, run, strict};

/// Checks instructions that leave their result in `r0`, `d0`, `h0` or `p0`.
#[track_caller]
fn check(cases: &[(&str, u64)]) {
    let rig = Rig::new(strict());
    for &(code, expected) in cases {
        let last_result = code.rsplit(';').next().and_then(|last| last.split_whitespace().nth(1)).unwrap();
        let widen = match &last_result[..1] {
            "r" => "cvt.u64.u32 d0, r0;",
            "h" => "cvt.u64.u16 d0, h0;",
            "p" => "selp.u64 d0, 1, 0, p0;",
            _ => "",
        };
        passed(rig.launch(&format!("{code}; {widen} st.global.u64 [out], d0;"), line(1, 1)));
        let words = rig.results(2);
        let result = u64::from(words[1]) << 32 | u64::from(words[0]);
        assert_eq!(result, expected, "`{code}` gave {result:#x}, not {expected:#x}");
    }
}

#[test]
fn integers() {
    check(&[
        ("add.sat.s32 r0, 0x7fffffff, 1", 0x7fff_ffff),
        ("sub.u64 d0, 0x100000000, 1", 0xffff_ffff),
        ("add.u16 h1, 0xffff, 3; shr.u16 h0, h1, 1", 1),
        ("mul.hi.s32 r0, -2, 0x40000001", 0xffff_ffff),
        ("mul.hi.u64 d0, -1, -1", u64::MAX - 1),
        ("mul.wide.s16 r0, -3, 1000", -3000i32 as u32 as u64),
        ("mad.wide.s32 d0, -2, 3, 1", -5i64 as u64),
        ("mul24.hi.u32 r0, 0xff800000, 0x100", 0x8000),
        ("div.s32 r0, -7, 2", -3i32 as u32 as u64),
        ("rem.s32 r0, -7, 2", 0xffff_ffff),
        ("div.s32 r0, 0x80000000, -1", 0x8000_0000),
        ("abs.s16 h0, -5", 5),
        ("min.s32 r0, -1, 1", 0xffff_ffff),
        ("min.relu.s32 r0, -1, 1", 0),
        ("sad.u32 r0, 3, 10, 100", 107),
        ("dp4a.s32.u32 r0, 0xff020304, 0x80010101, 1000", 881),
        ("dp2a.hi.u32.s32 r0, 0x00020003, 0xff050000, 0", 13),
        ("add.cc.u32 r1, -1, 1; addc.u32 r0, 5, 0", 6),
        ("sub.cc.u64 d1, 0, 1; subc.u64 d0, 5, 0", 4),
        ("sub.cc.u64 d1, 0, 1; addc.u64 d0, 5, 0", 5),
        ("sub.cc.u64 d1, 1, 1; addc.u64 d0, 5, 0", 6),
        ("mad.lo.cc.u32 r1, -1, 1, 1; madc.hi.u32 r0, -1, 2, 0", 2),
    ]);
}

#[test]
fn bits() {
    check(&[
        ("shl.b32 r0, 1, 32", 0),
        ("shr.s64 d0, -8, 200", u64::MAX),
        ("shf.l.wrap.b32 r0, 0x80000000, 1, 33", 3),
        ("shf.r.clamp.b32 r0, 1, 2, 40", 2),
        ("lop3.b32 r0, 0xf0, 0xcc, 0xaa, 0x96", 0x96),
        ("cnot.b32 r0, 0", 1),
        ("popc.b64 r0, -1", 64),
        ("clz.b32 r0, 0", 32),
        ("brev.b32 r0, 1", 0x8000_0000),
        ("bfind.s32 r0, -2", 0),
        ("bfind.shiftamt.u64 r0, 1", 63),
        ("bfind.u32 r0, 0", 0xffff_ffff),
        ("fns.b32 r0, 0xaaaaaaaa, 3, 2", 5),
        ("fns.b32 r0, 0xaaaaaaaa, 2, -1", 1),
        ("bfe.s32 r0, 0x00000f00, 8, 4", 0xffff_ffff),
        ("bfe.s32 r0, 0x80000000, 28, 8", 0xffff_fff8),
        ("bfe.s32 r0, -1, 4, 0", 0),
        ("bfi.b32 r0, 0xff, 0x12345678, 28, 8", 0xf234_5678),
        ("bmsk.clamp.b32 r0, 30, 5", 0xc000_0000),
        ("szext.wrap.s32 r0, 0x80, 8", 0xffff_ff80),
        ("prmt.b32 r0, 0x33221180, 0x77665544, 0x8741", 0xff77_4411),
        ("prmt.b32.f4e r0, 0x33221100, 0x77665544, 2", 0x5544_3322),
        ("mov.b64 {r1, r2}, 0x100000002; mov.b64 d0, {r2, r1}", 0x2_0000_0001),
        ("mov.b32 {h1, h2}, 0x11112222; mov.b64 d0, {h1, h2, h2, h1}", 0x2222_1111_1111_2222),
        ("mov.u32 r0, (1 << 4) + 3 * -2", 10),
    ]);
}

#[test]
fn floats_round_as_asked() {
    check(&[
        ("add.rn.f32 r0, 0f3f800000, 0f33800000", 0x3f80_0000),
        ("add.rp.f32 r0, 0f3f800000, 0f33800000", 0x3f80_0001),
        ("sub.rz.f32 r0, 1.0, 0f00000001", 0x3f7f_ffff),
        ("mul.rz.f32 r0, 0f7f7fffff, 2.0", 0x7f7f_ffff),
        ("mul.ftz.f32 r0, 0f80800000, 0.5", 0x8000_0000),
        ("fma.rn.f32 r0, 0f3f800001, 0f3f800001, 0fbf800002", 0x2880_0000),
        ("add.sat.f32 r0, 0.75, 0.75", 0x3f80_0000),
        ("mul.f32 r0, 0f7f800000, 0.0", 0x7fff_ffff),
        ("div.rm.f32 r0, 1.0, 3.0", 0x3eaa_aaaa),
        ("div.approx.f32 r0, 1.0, 0f7f000000", 0),
        ("sqrt.rp.f64 d0, 2.0", 0x3ff6_a09e_667f_3bcd),
        ("sqrt.rz.f64 d0, 2.0", 0x3ff6_a09e_667f_3bcc),
        ("ex2.approx.ftz.f32 r0, -1.0", 0x3f00_0000),
        ("min.f32 r0, 0.0, 0f80000000", 0x8000_0000),
        ("max.f32 r0, 0f7fc00000, -1.0", 0xbf80_0000),
        ("max.NaN.f32 r0, 0f7fc00000, -1.0", 0x7fff_ffff),
        ("copysign.f32 r0, -1.0, 2.0", 0xc000_0000),
        ("fma.rn.relu.f16x2 r0, 0xbc004000, 0x40004000, 0x3c003c00", 0x4500),
        ("add.bf16 h0, 0x3f80, 0x3b80", 0x3f80),
    ]);
}

#[test]
fn conversions() {
    check(&[
        ("cvt.s64.s8 d0, 0x180", -128i64 as u64),
        ("cvt.sat.u8.s32 r0, -5", 0),
        ("cvt.rni.s32.f32 r0, 2.5", 2),
        ("cvt.rmi.s32.f32 r0, -0.5", 0xffff_ffff),
        ("cvt.rzi.u16.f32 h0, 1e9", 0xffff),
        ("cvt.rzi.s32.f32 r0, 0f7fc00000", 0),
        ("cvt.rpi.f32.f32 r0, 1.25", 0x4000_0000),
        ("cvt.rz.f32.u64 r0, -1", 0x5f7f_ffff),
        ("cvt.rn.f16.f32 h0, 65520.0", 0x7c00),
        ("cvt.rn.satfinite.f16.f32 h0, 65520.0", 0x7bff),
        ("cvt.rn.relu.bf16x2.f32 r0, 1.0, -1.0", 0x3f80_0000),
        ("cvt.rna.tf32.f32 r0, 0f3f801000", 0x3f80_2000),
        ("cvt.rn.satfinite.e4m3x2.f32 h0, 1000.0, -1.0625", 0x7eb8),
        ("cvt.rn.f16x2.e5m2x2 r0, 0x3c01", 0x3c00_0100),
        ("cvt.f64.f16 d0, 0x0001", 0x3e70_0000_0000_0000),
        ("cvt.pack.sat.s8.s32.b32 r0, 300, -300, 0x1234", 0x1234_7f80),
    ]);
}

#[test]
fn comparisons() {
    check(&[
        ("setp.lt.s16 p0, 0x8000, 1", 1),
        ("setp.lt.u64 p0, -1, 1", 0),
        ("setp.ne.f32 p0, 0f7fc00000, 1.0", 0),
        ("setp.neu.f32 p0, 0f7fc00000, 1.0", 1),
        ("setp.ge.and.s32 p1|p0, 1, 2, first", 1),
        ("setp.gt.f16x2 p1|p0, 0x3c000000, 0x00003c00", 1),
        ("set.eq.f32.s32 r0, 4, 4", 0x3f80_0000),
        ("set.lt.u32.f16x2 r0, 0x3c000000, 0x00003c00", 0xffff),
        ("slct.u32.f32 r0, 1, 2, 0f80000000", 1),
        ("selp.u64 d0, -1, 0, first", u64::MAX),
        ("testp.subnormal.f32 p0, 0f00000001", 1),
    ]);
}

#[test]
fn lanes_exchange_values() {
    type Expected = fn(u32) -> u32;
    let cases: [(&str, Expected); 10] = [
        ("shfl.sync.up.b32 r0, t, 3, 0, -1", |lane| if lane < 3 { lane } else { lane - 3 }),
        ("shfl.sync.down.b32 r1|p0, t, 2, 0x181f, -1; selp.u32 r0, r1, 99, p0", |lane| {
            if lane % 8 < 6 { lane + 2 } else { 99 }
        }),
        ("shfl.sync.bfly.b32 r0, t, 5, 31, -1", |lane| lane ^ 5),
        ("shfl.sync.idx.b32 r0, t, 1, 0x101f, -1", |lane| lane / 16 * 16 + 1),
        ("setp.lt.u32 p0, t, 5; vote.sync.ballot.b32 r0, !p0, -1", |_| !31),
        (
            "vote.sync.any.pred p0, first, -1; vote.sync.all.pred p1, first, -1; xor.pred p0, p0, p1; selp.u32 r0, 1, 0, p0",
            |_| 1,
        ),
        ("shr.u32 r1, t, 3; match.any.sync.b32 r0, r1, -1", |lane| 0xff << (lane / 8 * 8)),
        ("and.b32 r1, t, 16; shl.b32 r1, 0xffff, r1; redux.sync.add.u32 r0, t, r1", |lane| {
            if lane < 16 { 120 } else { 376 }
        }),
        ("elect.sync _|p0, -1; selp.u32 r0, 1, 0, p0", |lane| u32::from(lane == 0)),
        ("mov.u32 r0, %lanemask_gt", |lane| !1 << lane),
    ];
    for (code, expected) in cases {
        let results = run(&format!("{code}; st.global.u32 [my_out], r0;"), line(1, 32), 32);
        assert_eq!(results, (0..32).map(expected).collect::<Vec<_>>(), "{code}");
    }
}
