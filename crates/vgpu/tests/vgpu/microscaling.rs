//! FP4, block scales, and the other arithmetic that came with Blackwell.

use cute_vgpu::Target;

use crate::support::{line, run_on};

/// What `body` leaves in `r0`. It may use the byte register `byte`.
fn result(body: &str) -> u32 {
    run_on(Target::Sm120a, &format!(".reg .b8 byte; {body} st.global.u32 [my_out], r0;"), line(1, 32), 1)[0]
}

fn literal(value: f32) -> String {
    format!("0f{:08x}", value.to_bits())
}

#[test]
fn fp4_rounds_to_even_and_saturates() {
    let ties = [(0.25, 0), (0.75, 2), (1.25, 2), (1.75, 4), (2.5, 4), (3.5, 6), (5.0, 6)];
    let others =
        [(0.26, 1), (5.1, 7), (1e9, 7), (f32::NAN, 7), (-0.0, 8), (-3.0, 13), (f32::NEG_INFINITY, 15)];
    for (value, code) in ties.into_iter().chain(others) {
        let body =
            format!("cvt.rn.satfinite.e2m1x2.f32 byte, 0f3f800000, {}; cvt.u32.u8 r0, byte;", literal(value));
        assert_eq!(result(&body), 0x20 | code, "{value}");
    }
    assert_eq!(result("cvt.u8.u32 byte, 0xf1; cvt.rn.f16x2.e2m1x2 r0, byte;"), 0xc600_3800);
}

#[test]
fn power_of_two_scales_round_either_way() {
    let scale = |mode, value| {
        result(&format!("cvt.{mode}.ue8m0x2.f32 h0, 0f00000000, {}; cvt.u32.u16 r0, h0;", literal(value)))
    };
    assert_eq!([scale("rz", 3.0), scale("rp", 3.0), scale("rp", 4.0)], [128, 129, 129]);
    assert_eq!(
        [scale("rp", f32::MAX), scale("rp.satfinite", f32::MAX), scale("rz.satfinite", f32::NAN)],
        [255, 254, 255]
    );
    assert_eq!(result("mov.b16 h0, 0x7f00; cvt.rn.bf16x2.ue8m0x2 r0, h0;"), 0x3f80_0040);
}

#[test]
fn selectors_pick_the_byte_and_the_threads_of_the_scales() {
    // All products are 1. Byte 2 of a thread's scales is 2 to the power of its place among four.
    let body = |a: &str, b: &str| {
        format!(
            "and.b32 r1, t, 3; add.u32 r1, r1, 127; mad.lo.u32 r1, r1, 65536, 127; mov.b32 r2, 0x38383838; mov.b32 r3, 0;
            mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.f32.e4m3.e4m3.f32.ue8m0
                {{r4,r5,r6,r7}}, {{r2,r2,r2,r2}}, {{r2,r2}}, {{r3,r3,r3,r3}}, r1, {a}, r1, {b};
            cvt.rzi.u32.f32 r0, r6;"
        )
    };
    // The result is that of row 8, whose scale comes from the second thread of the pair.
    assert_eq!(result(&body("{0,0}", "{0,0}")), 32);
    assert_eq!(result(&body("{2,0}", "{0,0}")), 32 * 2);
    assert_eq!(result(&body("{2,1}", "{2,2}")), 32 * 8 * 4);
}

#[test]
fn pairs_of_f32_and_extrema_of_three() {
    let [two, three, minus_five] = [2.0, 3.0, -5.0].map(literal);
    let pair = format!(
        "mov.b32 r1, {two}; mov.b32 r2, {three}; mov.b64 d0, {{r1,r2}}; fma.rn.f32x2 d0, d0, d0, d0;"
    );
    assert_eq!(result(&format!("{pair} mov.b64 {{r0,r1}}, d0;")), 6_f32.to_bits());
    assert_eq!(result(&format!("{pair} mov.b64 {{r1,r0}}, d0;")), 12_f32.to_bits());
    assert_eq!(result(&format!("max.f32 r0, {two}, {three}, {minus_five};")), 3_f32.to_bits());
    assert_eq!(result(&format!("max.abs.f32 r0, {two}, {three}, {minus_five};")), 5_f32.to_bits());
}
