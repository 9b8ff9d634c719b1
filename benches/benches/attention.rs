//! Each pass of attention, with each of its features, in bf16. `benches/peers/pytorch_attention.py` has the plain ones beside cuDNN.
//!
//! Arguments such as `-- 128/Causal decoding` pick rows by a part of their names.

mod support;

use cute_nn::DType::{BF16, F32};
use cute_nn::attention::{Gradients, Packed, Pages, Scores, SoftmaxOutputs, scores};
use cute_nn::*;
use support::{random, seconds};

const HEADS: usize = 16;
const LENGTH: usize = 4096;
const BATCH: usize = 4;
const WINDOW: usize = 1024;
const PAGE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Feature {
    Full,
    Causal,
    Window,
    Packed,
    SoftCap,
    Alibi,
    Bias,
}

fn main() -> Result {
    let device = match Device::open(DeviceSpec::Cuda(0)) {
        Ok(device) => device,
        Err(error) => {
            println!("nothing is timed without a GPU: {error}");
            return Ok(());
        }
    };
    let stream = device.new_stream()?;
    let filters: Vec<String> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    let is_wanted = |name: &str| filters.is_empty() || filters.iter().any(|filter| name.contains(filter));
    println!("{device}\n\n{BATCH} sequences of {LENGTH} with {HEADS} heads; TFLOPS count the visible scores");
    for (dimension, is_portable) in
        [64, 96, 128, 256].into_iter().flat_map(|dimension| [(dimension, false), (dimension, true)])
    {
        use Feature::*;
        [Full, Causal, Window, Packed, SoftCap, Alibi, Bias]
            .into_iter()
            .filter(|feature| is_wanted(&format!("{dimension}/{feature:?}")))
            .try_for_each(|feature| passes(&stream, dimension, feature, is_portable))?;
    }
    println!("\ndecoding, with 32 query heads, 8 key heads of 128, and pages of {PAGE}");
    [[1, 1, 2048], [1, 1, 32768], [32, 1, 2048], [32, 4, 2048], [64, 1, 8192]]
        .into_iter()
        .filter(|_| is_wanted("decoding"))
        .try_for_each(|shape| decoding(&stream, shape))
}

fn passes(stream: &Stream, dimension: usize, feature: Feature, is_portable: bool) -> Result {
    let (device, is_packed) = (stream.device(), feature == Feature::Packed);
    let shape @ [batch, _, positions, _] =
        if is_packed { [1, HEADS, BATCH * LENGTH, dimension] } else { [BATCH, HEADS, LENGTH, dimension] };
    let [q, k, v, dy, mut y, mut dq, mut dk, mut dv] =
        std::array::from_fn(|seed| random(stream, BF16, shape, seed as u64).expect("the GPU has the memory"));
    let mut statistics = Array::alloc(device, F32, [batch, HEADS, positions, 2])?;
    let starts = Array::upload(
        device,
        [BATCH + 1],
        &std::array::from_fn::<_, { BATCH + 1 }, _>(|index| (index * LENGTH) as i32),
    )?;
    let mut error = Array::upload(device, [1], &[0])?;
    let (slopes, bias) = (
        Array::upload(device, [1, HEADS, 1, 1], &[0.01_f32; HEADS])?,
        random(stream, BF16, [1, HEADS, LENGTH, LENGTH], 9)?,
    );
    let closures = [scores::soft_cap, scores::alibi, scores::bias]
        .map(|closure| Scores::new(closure).expect("it is pure"));
    let attention = Attention::new().portable(is_portable).causal(feature != Feature::Full);
    let attention = attention.window((feature == Feature::Window).then_some(WINDOW), None);

    let mut time = |attention: Attention, is_backward: bool| {
        seconds(stream, || {
            let call = attention.on(q.view(), k.view(), v.view());
            let call = match feature {
                Feature::Packed => call.packed(Packed {
                    query_starts: starts.view(),
                    key_starts: starts.view(),
                    error: error.view_mut(),
                }),
                Feature::SoftCap => call.scores(&closures[0]).scalar("cap", 30.0),
                Feature::Alibi => call.scores(&closures[1]).input("slopes", slopes.view()),
                Feature::Bias => call.scores(&closures[2]).input("bias", bias.view()),
                _ => call,
            };
            if !is_backward {
                return call.forward_with(
                    stream,
                    y.view_mut(),
                    SoftmaxOutputs { statistics: Some(statistics.view_mut()), log_sum_exp: None },
                );
            }
            let [q, k, v] = [&mut dq, &mut dk, &mut dv].map(|gradient| gradient.view_mut().into());
            call.backward(stream, Gradients { q, k, v }, dy.view(), y.view(), statistics.view())
        })
    };
    let keys = match feature {
        Feature::Full => LENGTH,
        Feature::Window => WINDOW - WINDOW * WINDOW / (2 * LENGTH),
        _ => LENGTH / 2,
    };
    let product = 2e-12 * (q.view().len() * keys) as f64;
    let (forward, backward) =
        (2.0 * product / time(attention, false)?, 5.0 * product / time(attention, true)?);
    let (name, kernels) = (format!("{feature:?}"), if is_portable { "mma.sync" } else { "default" });
    print!("  {dimension:3} {name:8} {kernels:8} forward {forward:4.0}, backward {backward:4.0}");
    if !is_portable
        && dimension <= 128
        && !matches!(feature, Feature::SoftCap | Feature::Alibi | Feature::Bias)
    {
        let in_any_order = 5.0 * product / time(attention.deterministic(false), true)?;
        let split = 5.0 * product / time(attention.split_backward(true), true)?;
        print!(", in any order {in_any_order:4.0}, split {split:4.0}");
    }
    println!();
    Ok(())
}

fn decoding(stream: &Stream, [batch, queries, length]: [usize; 3]) -> Result {
    // Calls take turns among caches that are four times the L2 cache together.
    let (device, pages, bytes) = (stream.device(), batch * length / PAGE, 4 * batch * length * 8 * 128);
    let caches = (4 * device.facts().l2_bytes as usize).div_ceil(bytes);
    let [k, v] = [1, 2].map(|seed| {
        random(stream, BF16, [caches * pages, PAGE, 8, 128], seed).expect("the GPU has the memory")
    });
    let mut order: Vec<i32> = (0..(caches * pages) as i32).collect();
    fastrand::Rng::with_seed(0).shuffle(&mut order);
    let (tables, lengths) = (
        Array::upload(device, [caches * batch, length / PAGE], &order)?,
        Array::upload(device, [batch], &vec![length as i32; batch])?,
    );
    let (q, mut y) = (
        random(stream, BF16, [batch, queries, 32, 128], 3)?,
        Array::alloc(device, BF16, [batch, queries, 32, 128])?,
    );
    let mut call = |cache: usize| {
        let pages = Pages {
            table: tables.view().slice(cache * batch..(cache + 1) * batch)?,
            lengths: lengths.view(),
            error: None,
        };
        Attention::new().causal(true).heads_inside(true).on(q.view(), k.view(), v.view()).decode(
            stream,
            y.view_mut(),
            pages,
        )
    };
    let time = seconds(stream, || (0..caches).try_for_each(&mut call))? / caches as f64;
    println!(
        "  batch {batch:2}, {queries} queries, {length:5} keys {:7.1} µs {:5.0} GB/s",
        time * 1e6,
        bytes as f64 / time / 1e9
    );
    Ok(())
}
