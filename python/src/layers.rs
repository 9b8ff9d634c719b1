//! The layers that are more than one GEMM.

use cute_gemm::weights::WeightsRef;
use cute_nn::{Experts, LossGradients, MixtureOfExperts, ScaleBlock};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::{self, Arrays};
use crate::error::Failure;
use crate::tensor::Object;

/// `block` is a place in `BLOCKS`, in `_fp8.py`.
#[pyfunction]
pub(crate) fn quantize_fp8<'py>(
    y: &Object<'py>,
    scales: &Object<'py>,
    x: &Object<'py>,
    block: usize,
) -> Result<(), Failure> {
    let blocks = [ScaleBlock::Tensor, ScaleBlock::Row, ScaleBlock::Run, ScaleBlock::Square];
    let block =
        *blocks.get(block).ok_or_else(|| PyValueError::new_err(format!("there is no block {block}")))?;
    arrays::run(&[("y", Some(y)), ("scales", Some(scales))], &[("input", Some(x))], |on| {
        Ok(cute_nn::quantize(on.stream, on.output("y")?, on.output("scales")?, on.input("input")?, block)?)
    })
}

#[pyfunction]
pub(crate) fn rescale_gradient<'py>(gradient: &Object<'py>, factor: &Object<'py>) -> Result<(), Failure> {
    arrays::run(&[("gradient", Some(gradient))], &[("factor", Some(factor))], |on| {
        Ok(cute_nn::rescale_gradient(on.stream, on.output("gradient")?, on.input("factor")?)?)
    })
}

/// With a `scale`, also the gradients that have a tensor.
#[pyfunction]
#[pyo3(signature = (losses, x, weight, labels, *, scale=None, factors=None, of_x=None, of_weight=None))]
#[expect(clippy::too_many_arguments, reason = "half are keywords")]
pub(crate) fn linear_cross_entropy<'py>(
    losses: &Object<'py>,
    x: &Object<'py>,
    weight: &Object<'py>,
    labels: &Object<'py>,
    scale: Option<&Object<'py>>,
    factors: Option<&Object<'py>>,
    of_x: Option<&Object<'py>>,
    of_weight: Option<&Object<'py>>,
) -> Result<(), Failure> {
    let inputs = [
        ("input", Some(x)),
        ("weight", Some(weight)),
        ("target", Some(labels)),
        ("scale", scale),
        ("factors", factors),
    ];
    arrays::run(&[("losses", Some(losses)), ("of_x", of_x), ("of_weight", of_weight)], &inputs, |on| {
        let (losses, x, weight, labels) =
            (on.output("losses")?, on.input("input")?, on.input("weight")?, on.input("target")?);
        let Some(scale) = on.optional_input("scale")? else {
            return Ok(cute_nn::linear_cross_entropy(on.stream, losses, x, weight, labels)?);
        };
        let gradients = LossGradients {
            x: on.optional_output("of_x")?,
            weights: on.optional_output("of_weight")?,
            scale,
            factors: on.optional_input("factors")?,
        };
        Ok(cute_nn::linear_cross_entropy_with_gradients(on.stream, losses, gradients, x, weight, labels)?)
    })
}

/// A projection's weights, any scales, and their layout if they are packed.
type Projection<'py> = (Object<'py>, Option<Object<'py>>, Option<String>);

#[pyfunction]
pub(crate) fn mixture_of_experts<'py>(
    y: &Object<'py>,
    x: &Object<'py>,
    gate_up: Projection<'py>,
    down: Projection<'py>,
    choices: &Object<'py>,
    weights: &Object<'py>,
) -> Result<(), Failure> {
    fn experts<'a>(
        on: &Arrays<'a>,
        [name, scales]: [&str; 2],
        layout: Option<&str>,
    ) -> Result<Experts<'a>, Failure> {
        Ok(match (layout, on.optional_input(scales)?) {
            (Some(layout), _) => Experts::Quantized(WeightsRef::new(on.bytes(name)?, layout.parse()?)?),
            (None, Some(scales)) => Experts::BlockScaled(on.input(name)?, scales),
            (None, None) => Experts::Dense(on.input(name)?),
        })
    }
    let inputs = [
        ("input", Some(x)),
        ("gate_up", Some(&gate_up.0)),
        ("gate_up's scales", gate_up.1.as_ref()),
        ("down", Some(&down.0)),
        ("down's scales", down.1.as_ref()),
        ("choices", Some(choices)),
        ("weights", Some(weights)),
    ];
    let layouts = [gate_up.2.as_deref(), down.2.as_deref()];
    arrays::run(&[("y", Some(y))], &inputs, |on| {
        let gate_up = experts(on, ["gate_up", "gate_up's scales"], layouts[0])?;
        let layer = MixtureOfExperts { gate_up, down: experts(on, ["down", "down's scales"], layouts[1])? };
        Ok(layer.run(
            on.stream,
            on.output("y")?,
            on.input("input")?,
            on.input("choices")?,
            on.input("weights")?,
        )?)
    })
}
