//! Every element type, in each kind of memory.

use cute_ptx::prelude::*;
use cute_runtime::args;
use cute_sys::Scalar;

use crate::rig::{Rig, Test, small_numbers, tensor};

fn elements_pass_through_every_space(rig: &Rig) -> Test {
    let values = small_numbers(1, 11);
    for &dtype in DType::ALL {
        let (input, output) = (rig.upload(dtype, &values)?, rig.upload(dtype, &[0.0; 11])?);
        rig.run(1, args![&input, &output], |k| {
            let (input, output) = (tensor(k, "input", dtype, [11])?, tensor(k, "output", dtype, [11])?);
            let shared = k.shared(SharedLayout::plain(dtype, Layout::col_major(11)?))?;
            let held = Registers::tensor(dtype, Layout::col_major(11)?)?;
            (0..11).try_for_each(|i| held.set(i, input.get::<Float>(i)?))?;
            (0..11).try_for_each(|i| shared.set(10 - i, held.get::<Int>(i)?))?;
            for_range(11, |i| output.set(i, shared.get::<Float>(10 - i)?))
        })?;
        assert_eq!(rig.download(dtype, &output)?, values, "{dtype}");
    }
    Ok(())
}

fn fragments_are_read_and_assigned_in_any_order(rig: &Rig) -> Test {
    let values = small_numbers(2, 16);
    for &dtype in DType::ALL {
        let data = rig.upload(dtype, &values)?;
        rig.run(1, args![&data], |k| {
            let data = tensor(k, "data", dtype, [4, 4])?;
            let (held, turned) =
                (Registers::like(&data)?, Registers::tensor(dtype, Layout::col_major([4, 4])?)?);
            copy_vectorized(&data, &held, None)?;
            turned.assign(held.values::<Float>()?)?;
            turned.slice((1, ..))?.fill(6)?;
            copy_vectorized(&turned, &data, None)
        })?;
        let expected = [&values[..4], &[6.0; 4], &values[8..]].concat();
        assert_eq!(rig.download(dtype, &data)?, expected, "{dtype}");
    }
    Ok(())
}

fn stored_floats_round_and_saturate(rig: &Rig) -> Test {
    let values = [0.1, -0.3, 2.5, 3.5, -200.7, 300.0, 1e-7, 70000.0, 1e10, -1e10].map(|x: f32| f64::from(x));
    for &dtype in DType::ALL.iter().filter(|&&dtype| dtype != DType::TF32) {
        let (input, output) = (rig.upload(DType::F32, &values)?, rig.upload(dtype, &[0.0; 10])?);
        rig.run(10, args![&input, &output], |k| {
            let (input, output) = (tensor(k, "input", DType::F32, [10])?, tensor(k, "output", dtype, [10])?);
            output.set(thread_idx(0), input.get::<Float>(thread_idx(0))?)
        })?;
        let expected = values.map(|x| match Scalar::named(dtype.name()) {
            Some(scalar) => scalar.round(x),
            None if dtype == DType::I64 => x.round_ties_even(),
            None => x.round_ties_even().clamp(0.0, 2_f64.powi(dtype.bits() as i32) - 1.0),
        });
        assert_eq!(rig.download(dtype, &output)?, expected, "{dtype}");
    }
    Ok(())
}

fn an_f64_is_rounded_once(rig: &Rig) -> Test {
    for (dtype, gap) in [(DType::F16, 1024.0), (DType::BF16, 128.0), (DType::E4M3, 8.0), (DType::E5M2, 4.0)] {
        // Beside two ties, and closer to them than an f32 can tell.
        let values =
            [1.0 + 0.5 / gap + 1e-12, 1.0 + 1.5 / gap - 1e-12, -1.0 - 0.5 / gap - 1e-12, 1.0 + 0.5 / gap];
        let (input, output) = (rig.upload(DType::F64, &values)?, rig.upload(dtype, &[0.0; 4])?);
        rig.run(4, args![&input, &output], |k| {
            let (input, output) = (tensor(k, "input", DType::F64, [4])?, tensor(k, "output", dtype, [4])?);
            output.set(thread_idx(0), input.get::<Float>(thread_idx(0))?)
        })?;
        let next = 1.0 + 1.0 / gap;
        assert_eq!(rig.download(dtype, &output)?, [next, next, -next, 1.0], "{dtype}");
    }
    Ok(())
}

fn integers_wrap_and_keep_their_sign(rig: &Rig) -> Test {
    const WIDE: i64 = (1 << 40) - 3;
    use DType::*;
    for (dtype, expected) in
        [(I8, -3), (U8, 253), (I32, -3), (U32, (1 << 32) - 3), (I64, WIDE), (U64, WIDE), (F64, WIDE)]
    {
        let out = rig.device.alloc::<i64>(2)?;
        rig.run(1, args![WIDE, &out], |k| {
            let (wide, out) = (k.int_param("wide", 0..=WIDE), tensor(k, "out", I64, [2])?);
            let shared = k.shared(SharedLayout::plain(dtype, Layout::col_major(4)?))?;
            let held = Registers::like(&shared)?;
            held.fill(0)?;
            shared.set(3, wide)?;
            held.set(3, wide)?;
            out.set(0, shared.get::<Int>(3)?)?;
            out.set(1, held.get::<Int>(3)?)
        })?;
        assert_eq!(rig.read(&out)?, [expected; 2], "{dtype}");
    }
    Ok(())
}

fn a_false_condition_touches_nothing(rig: &Rig) -> Test {
    let (short, out) = (rig.device.upload(&[5, 6])?, rig.device.upload(&[-1; 8])?);
    rig.run(4, args![&short, &out], |k| {
        let (short, out) = (tensor(k, "short", DType::I32, [4])?, tensor(k, "out", DType::I32, [2, 4])?);
        let (i, held) = (thread_idx(0), Registers::tensor(DType::I32, Layout::col_major(1)?)?);
        out.set_if(i.gt(0), (0, i), short.get_if::<Int>(i.lt(2), i)?)?;
        held.fill(7)?;
        held.set_if(i.equals(1), 0, 8)?;
        out.set((1, i), held.get_if::<Int>(i.lt(3), 0)?)
    })?;
    assert_eq!(rig.read(&out)?, [-1, 6, 0, 0, 7, 8, 7, 0]);
    Ok(())
}

fn a_swizzle_moves_elements_as_its_layout_says(rig: &Rig) -> Test {
    for width in SwizzleWidth::ALL {
        let layout = SharedLayout::atom(DType::I32, Major::K, width).tile_to_shape([16, 32], None)?;
        let (unswizzled, out) =
            (SharedLayout::plain(DType::I32, Layout::col_major(512)?), rig.device.alloc::<i32>(512)?);
        rig.run(512, args![&out], |k| {
            let start = k.shared_mark();
            k.shared(layout.clone())?.set(thread_idx(0), thread_idx(0))?;
            sync_block();
            k.reuse_shared(start);
            let value = k.shared(unswizzled)?.get::<Int>(thread_idx(0))?;
            tensor(k, "out", DType::I32, [512])?.set(thread_idx(0), value)
        })?;
        let out = rig.read(&out)?;
        for index in 0..512 {
            assert_eq!(i64::from(out[layout.byte_offset(index)? as usize / 4]), index, "{layout}");
        }
    }
    Ok(())
}

kernel_tests! {
    Sm89 => elements_pass_through_every_space, fragments_are_read_and_assigned_in_any_order, stored_floats_round_and_saturate,
        an_f64_is_rounded_once;
    Sm80 => integers_wrap_and_keep_their_sign, a_false_condition_touches_nothing, a_swizzle_moves_elements_as_its_layout_says;
}
