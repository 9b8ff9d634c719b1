//! The kernels of a neural network besides its GEMMs, and a small one that trains.
//!
//! Everything here is written with the public API of `cute-ptx` and `cute-gemm`. A function takes a stream, its
//! outputs and then its inputs, checks them, and queues its kernels. All can be captured in a graph.
//!
//! ```
//! use cute_nn::{Array, DType, Device, DeviceSpec};
//!
//! let device = Device::open(DeviceSpec::Auto)?;
//! let stream = device.new_stream()?;
//! let logits = Array::from_f32(&device, DType::BF16, [1, 4], &[7.0, 7.0, f32::NEG_INFINITY, -1e4])?;
//! let mut shares = Array::alloc(&device, DType::F32, [1, 4])?;
//! cute_nn::softmax(&stream, shares.view_mut(), logits.view())?;
//! assert_eq!(shares.view().to_f32(&stream)?, [0.5, 0.5, 0.0, 0.0]);
//! # Ok::<(), cute_nn::Error>(())
//! ```

mod adam;
mod array;
pub mod attention;
mod convolution;
mod elementwise;
mod embedding;
mod error;
mod experts;
mod float;
mod fp8;
mod host;
mod linear;
mod linear_loss;
mod norm;
pub mod parallel;
mod pool;
mod quantized_layers;
mod recipe;
mod reduce;
mod row;
mod share;
mod softmax;
mod strided;
mod traced;
pub mod train;
mod transpose;
mod window;

pub use adam::{Adam, AdamSettings, AdamState, Parameter};
pub use array::{Array, ArrayMut, ArrayRef};
pub use attention::Attention;
pub use convolution::Convolution;
pub use cute_gemm::{Arch, DType, Device, DeviceSpec, Element, Float, Stream, bf16, f16, runtime};
pub use elementwise::{Elementwise, Input};
pub use embedding::{embedding, embedding_gradient};
pub use error::{Error, Result};
pub use experts::{Experts, MixtureOfExperts, Routes, combine, route};
pub use fp8::{ScaleBlock, quantize};
pub use linear::{Activation, linear, linear_input_gradient, linear_weight_gradient};
pub use linear_loss::{
    LossGradients, linear_cross_entropy, linear_cross_entropy_with_gradients, rescale_gradient,
};
pub use norm::{Norm, NormGradients};
pub use pool::MaxPool;
pub use quantized_layers::LayerFormat;
pub use reduce::{argmax, max, sum};
pub use softmax::{cross_entropy, cross_entropy_with_gradient, softmax, softmax_gradient};
pub use strided::{StridedMut, StridedRef};
pub use transpose::transpose;

// Cargo's `readme` names the guide, so that it is found in a checkout and in a published archive alike.
#[cfg(any(doc, doctest))]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
pub mod guide {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/training.md")]
struct Training;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/attention.md")]
struct AttentionGuide;
