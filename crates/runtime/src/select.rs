//! The notation that names a device.

use std::{fmt, str::FromStr};

use cute_ptx::UnknownArch;

use crate::Arch;

/// Which device to open: `auto`, `cuda[:N]` or `virtual[:ARCH]`.
///
/// ```
/// use cute_runtime::{Arch, DeviceSpec};
///
/// assert_eq!("cuda".parse(), Ok(DeviceSpec::Cuda(0)));
/// assert_eq!("virtual:sm_80".parse(), Ok(DeviceSpec::Virtual(Some(Arch::Sm80))));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceSpec {
    /// The first GPU that is Ampere or newer, or else the virtual GPU.
    #[default]
    Auto,
    /// The NVIDIA GPU with this number.
    Cuda(usize),
    /// A new virtual GPU, of the default architecture if none is given.
    Virtual(Option<Arch>),
}

/// Text that is not a [`DeviceSpec`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseDeviceError {
    /// The part before the colon is unknown.
    #[error("unknown device `{0}`; use auto, cuda, cuda:N, virtual or virtual:ARCH")]
    Kind(String),
    /// What follows `cuda:` is not a number.
    #[error("`{0}` is not a GPU's number; the first GPU is cuda:0")]
    Ordinal(String),
    /// What follows `virtual:` is not an architecture.
    #[error(transparent)]
    Arch(#[from] UnknownArch),
}

impl FromStr for DeviceSpec {
    type Err = ParseDeviceError;

    fn from_str(text: &str) -> Result<Self, ParseDeviceError> {
        let lower = text.trim().to_ascii_lowercase();
        match lower.split_once(':').map_or((&*lower, None), |(kind, detail)| (kind, Some(detail))) {
            ("auto", None) => Ok(Self::Auto),
            ("cuda", None) => Ok(Self::Cuda(0)),
            ("cuda", Some(n)) => {
                n.parse().map(Self::Cuda).map_err(|_| ParseDeviceError::Ordinal(n.to_owned()))
            }
            ("virtual", arch) => Ok(Self::Virtual(arch.map(str::parse).transpose()?)),
            _ => Err(ParseDeviceError::Kind(text.to_owned())),
        }
    }
}

impl fmt::Display for DeviceSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
            Self::Virtual(None) => f.write_str("virtual"),
            Self::Virtual(Some(arch)) => write!(f, "virtual:{arch}"),
        }
    }
}
